#include "wick/gid.h"

#include <arpa/inet.h>

#include "absl/strings/str_format.h"

namespace wick {

std::optional<Gid> ParseGid(std::string_view text) {
  const std::string terminated(text);
  Gid gid = Ipv4Gid(0);
  if (inet_pton(AF_INET, terminated.c_str(), &gid[12]) == 1) return gid;
  if (inet_pton(AF_INET6, terminated.c_str(), gid.data()) == 1) return gid;
  return std::nullopt;
}

std::string FormatGid(const Gid& gid) {
  char text[INET6_ADDRSTRLEN];
  return IsIpv4(gid) ? inet_ntop(AF_INET, &gid[12], text, sizeof(text))
                     : inet_ntop(AF_INET6, gid.data(), text, sizeof(text));
}

std::string FormatMac(const Mac& mac) {
  return absl::StrFormat("%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3], mac[4],
                         mac[5]);
}

}  // namespace wick
