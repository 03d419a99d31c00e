// One process of a test with several. It says on standard output how far it has come.
//   verbs_peer all-to-all INDEX COUNT   meets the others by files in the working folder
//   verbs_peer sink PORT [ENDING]       one end of a stream, as streams.h describes
//   verbs_peer source PORT NODE [ENDING]  the other
//   verbs_peer print FILE | interfaces  shows what ifstream and getifaddrs find
//   verbs_peer scan FOLDER | glob PATTERN  shows what scandir and glob find
#include <arpa/inet.h>
#include <dirent.h>
#include <glob.h>
#include <ifaddrs.h>
#include <netpacket/packet.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <thread>

#include "shim/streams.h"
#include "shim/verbs.h"

namespace verbs {
namespace {

constexpr size_t kMessageBytes = 20'000;

void Check(bool ok, const char* what) { Must(ok ? 0 : EBADMSG, what); }

void Publish(const std::string& name, const Address& address = Address()) {
  std::ofstream(name + ".draft").write(reinterpret_cast<const char*>(&address), sizeof(address));
  std::filesystem::rename(name + ".draft", name);
}

Address Await(const std::string& name) {
  for (int tries = 0; !std::filesystem::exists(name); ++tries) {
    Must(tries < 6000 ? 0 : ETIMEDOUT, name.c_str());
    std::this_thread::sleep_for(10ms);
  }
  Address address;
  std::ifstream(name).read(reinterpret_cast<char*>(&address), sizeof(address));
  return address;
}

void AllToAll(size_t self, size_t count) {
  constexpr uint32_t kRounds = 20;
  const auto meet = [&](const std::string& stage) {
    Publish(stage + std::to_string(self));
    for (size_t i = 0; i < count; ++i) Await(stage + std::to_string(i));
  };
  const auto name = [](size_t a, size_t b) { return std::to_string(a) + "-" + std::to_string(b); };
  const auto seed = [](size_t from, size_t to, size_t round) {
    return from << 16 | to << 8 | round;
  };
  const Adapter adapter;
  const Memory out(count * kMessageBytes), in(count * kMessageBytes);
  const auto out_mr = adapter.Register(out), in_mr = adapter.Register(in);
  const auto cq = adapter.MakeCq(nullptr, static_cast<int>(2 * count));
  std::vector<std::shared_ptr<ibv_qp>> qps;
  for (size_t i = 0; i < count; ++i) {
    Publish(name(self, i), Address(qps.emplace_back(adapter.MakeQp(cq.get())).get()));
  }
  for (size_t i = 0; i < count; ++i) Connect(qps[i].get(), Await(name(i, self)));
  meet("connected");
  for (uint32_t round = 0; round < kRounds; ++round) {
    // Long enough for each to stop polling the others' rings.
    if (round == kRounds / 2) std::this_thread::sleep_for(500ms);
    for (size_t i = 0; i < count; ++i) {
      PostReceive(qps[i].get(), Piece(*in_mr, in.at(i * kMessageBytes), kMessageBytes));
      out.Fill(i * kMessageBytes, kMessageBytes, seed(self, i, round));
      Post(qps[i].get(), IBV_WR_SEND, Piece(*out_mr, out.at(i * kMessageBytes), kMessageBytes));
    }
    for (size_t i = 0; i < 2 * count; ++i) {
      const ibv_wc_status status = Wait(cq.get()).status;
      Check(status == IBV_WC_SUCCESS, ibv_wc_status_str(status));
    }
    for (size_t i = 0; i < count; ++i) {
      Check(in.Holds(i * kMessageBytes, kMessageBytes, seed(i, self, round)), "a message");
    }
  }
  meet("done");
  std::cout << "verified " << kRounds * count << std::endl;
}

void PrintInterfaces() {
  ifaddrs* first = nullptr;
  Must(getifaddrs(&first), "getifaddrs");
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    const int family = each->ifa_addr != nullptr ? each->ifa_addr->sa_family : AF_UNSPEC;
    if (family == AF_PACKET) {
      const auto* link = reinterpret_cast<const uint8_t*>(each->ifa_addr);
      printf("%s", each->ifa_name);
      for (int i = 0; i < link[offsetof(sockaddr_ll, sll_halen)]; ++i) {
        printf("%c%02x", i == 0 ? ' ' : ':', link[offsetof(sockaddr_ll, sll_addr) + i]);
      }
      puts("");
    }
    if (family != AF_INET) continue;
    const in_addr address = reinterpret_cast<sockaddr_in*>(each->ifa_addr)->sin_addr;
    std::cout << each->ifa_name << " " << inet_ntoa(address) << "\n";
  }
  freeifaddrs(first);
}

void PrintFolder(const std::string& path) {
  dirent** entries = nullptr;
  const auto is_real = [](const dirent* each) -> int {
    return strspn(each->d_name, ".") != strlen(each->d_name);
  };
  const int count = scandir(path.c_str(), &entries, is_real, alphasort);
  Check(count >= 0, "scandir");
  for (int i = 0; i < count; ++i) {
    Check(i == 0 || strcoll(entries[i - 1]->d_name, entries[i]->d_name) < 0, "the order");
    puts(entries[i]->d_name);
  }
  std::for_each_n(entries, count, free);
  free(entries);
}

void PrintMatches(const std::string& pattern) {
  glob_t found{};
  Check(glob(pattern.c_str(), 0, nullptr, &found) == 0, "glob");
  std::for_each_n(found.gl_pathv, found.gl_pathc, puts);
  globfree(&found);
}

void Run(const std::vector<std::string>& words) {
  if (words.at(0) == "scan") return PrintFolder(words.at(1));
  if (words[0] == "glob") return PrintMatches(words.at(1));
  if (words[0] == "interfaces") return PrintInterfaces();
  if (words[0] == "print") return void(std::cout << std::ifstream(words.at(1)).rdbuf());
  const int first = std::stoi(words.at(1));
  if (words[0] == "all-to-all") return AllToAll(first, std::stoi(words.at(2)));
  const auto ending_at = [&](size_t index) { return index < words.size() ? words[index] : ""; };
  if (words[0] == "sink") return Sink(first, ending_at(2));
  Source(first, words.at(2), ending_at(3));
}

}  // namespace
}  // namespace verbs

int main(int argc, char** argv) {
  try {
    verbs::Run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "verbs_peer: " << error.what() << "\n";
    return 1;
  }
}
