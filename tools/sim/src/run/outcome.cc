#include "run/outcome.h"

#include <cmath>

namespace wick::tool {
namespace {

constexpr size_t kHottestLinks = 8;

double Seconds(emu::Time time) { return std::chrono::duration<double>(time).count(); }
double Share(emu::Time part, emu::Time whole) {
  return whole > emu::Time::zero() ? std::min(Seconds(part) / Seconds(whole), 1.0) : 0;
}
double Gbps(uint64_t bytes, emu::Time time) {
  return time > emu::Time::zero()
             ? 8 * static_cast<double>(bytes) / static_cast<double>(time.count())
             : 0;
}

void MeasureFlows(const Workload& workload, Outcome& outcome) {
  uint64_t bytes = 0;
  double rates = 0, squares = 0;
  for (const Workload::Finished& flow : workload.finished) {
    outcome.completions.push_back(flow.end - flow.start);
    bytes += flow.bytes;
    const double rate = Gbps(flow.bytes, flow.end - flow.start);
    rates += rate;
    squares += rate * rate;
  }
  std::ranges::sort(outcome.completions);
  Json& figures = outcome.figures;
  const size_t count = outcome.completions.size();
  figures["finished_flows"] = count;
  figures["verified_bytes"] = workload.verified_bytes();
  figures["seconds"] = Seconds(outcome.duration);
  figures["gbps"] = Gbps(bytes, outcome.duration);
  if (count == 0) return;
  for (const auto& [name, percent] :
       {std::pair("least", 0), {"p50", 50}, {"p90", 90}, {"p99", 99}, {"most", 100}}) {
    const size_t rank = std::max<size_t>(1, (count * percent + 99) / 100);
    figures["completion_seconds"][name] = Seconds(outcome.completions[rank - 1]);
  }
  // Rounding can take equal rates just above 1.
  figures["jain_index"] = std::min(1.0, rates * rates / (static_cast<double>(count) * squares));
}

void CountPackets(const Cluster& cluster, Outcome& outcome) {
  uint64_t lost = cluster.packets_lost_to_faults(), hops = 0, marks = 0, pauses = 0;
  for (const emu::Switches::Load& link : outcome.links) {
    lost += link.lost_packets;
    hops += link.packets;
    marks += link.marks;
    pauses += link.pauses;
  }
  uint64_t again = 0, early = 0, notifications = 0;
  for (uint32_t host = 0; host < cluster.size(); ++host) {
    const emu::AdapterCounters counters = cluster.adapter(host).counters();
    lost += counters.discarded;
    again += counters.retransmits;
    early += counters.early_packets;
    notifications += counters.notifications_sent;
  }
  outcome.figures.update({{"packet_hops", hops},
                          {"lost_packets", lost},
                          {"retransmitted_packets", again},
                          {"early_packets", early},
                          {"marks", marks},
                          {"notifications", notifications},
                          {"pauses", pauses}});
  for (size_t fault = 0; fault < cluster.faults().size(); ++fault) {
    outcome.figures["faults"][cluster.faults().text(fault)] = cluster.faults().times_fired(fault);
  }
}

void MeasureHosts(const Cluster& cluster, const Workload& workload, Outcome& outcome) {
  // A host uses its first port that has a cable.
  const auto link_of = [&](uint32_t host) {
    return *std::ranges::lower_bound(outcome.links, cluster.IndexOf(host), {},
                                     &emu::Switches::Load::node);
  };
  const auto line_gbps = [&](uint32_t host) { return link_of(host).bits_per_second / 1e9; };
  double sum = 0;
  for (uint32_t host = 0; host < cluster.size(); ++host) sum += line_gbps(host);
  outcome.figures["line_gbps"] = sum / cluster.size();
  if (!workload.bystander) return;
  const auto [from, to] = *workload.bystander;
  const double gbps = Gbps(link_of(from).bytes, outcome.duration);
  outcome.figures["bystander"] = {
      {"from", cluster.NameOf(from)},
      {"to", cluster.NameOf(to)},
      {"gbps", gbps},
      {"share_of_line", gbps / std::min(line_gbps(from), line_gbps(to))}};
}

// Of links that are about as busy, the one with the longer queue hurts more.
void FindHottest(Outcome& outcome) {
  std::vector<std::tuple<int64_t, uint64_t, size_t>> ranks;
  for (size_t link = 0; link < outcome.links.size(); ++link) {
    if (outcome.links[link].packets == 0) continue;
    ranks.emplace_back(-std::lround(100 * outcome.LoadOf(link)), ~outcome.history.MostQueued(link),
                       link);
  }
  std::ranges::sort(ranks);
  ranks.resize(std::min(ranks.size(), kHottestLinks));
  Json& rows = outcome.figures["hottest_links"] = Json::array();
  for (const auto& [load, queue, index] : ranks) {
    const emu::Switches::Load& link = outcome.links[index];
    rows.push_back({{"link", outcome.NameOf(index)},
                    {"node", outcome.topology.nodes[link.node].name},
                    {"port", link.port},
                    {"load", outcome.LoadOf(index)},
                    {"gbps", Gbps(link.bytes, outcome.duration)},
                    {"stalled", Share(link.stalled, outcome.duration)},
                    {"most_queued_bytes", ~queue}});
  }
}

}  // namespace

double Outcome::LoadOf(size_t link) const { return Share(links[link].busy, duration); }

std::string Outcome::NameOf(size_t link) const {
  const emu::Topology::Node& node = topology.nodes[links[link].node];
  const emu::Topology::Port& port = node.ports[links[link].port];
  return absl::StrFormat("%s[%d] -> %s[%d]", LabelOf(node), links[link].port,
                         LabelOf(topology.nodes[port.peer]), port.peer_port);
}

Outcome Measure(const Cluster& cluster, const Workload& workload, History history) {
  Outcome outcome = {cluster.topology(), cluster.switches().Loads(), std::move(history),
                     cluster.now()};
  outcome.history.Add(outcome.duration, outcome.links);
  MeasureFlows(workload, outcome);
  MeasureHosts(cluster, workload, outcome);
  CountPackets(cluster, outcome);
  FindHottest(outcome);
  return outcome;
}

}  // namespace wick::tool
