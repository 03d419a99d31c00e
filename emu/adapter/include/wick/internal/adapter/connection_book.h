// What each connected QP of a fabric expects of its peer, so that the checker can compare the two.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "wick/fw/contexts.h"

namespace wick::emu::internal {

class ConnectionBook {
 public:
  struct Page {
    fw::QpContext context;
    char peer[64];  // The name of the peer's page.
  };

  virtual ~ConnectionBook() = default;

  // A name is such as "QP 0x11a at LID 2".
  virtual void Write(const std::string& name, const Page& page) { pages_[name] = page; }
  virtual void Erase(const std::string& name) { pages_.erase(name); }
  virtual std::optional<Page> Read(const std::string& name) const {
    const auto found = pages_.find(name);
    return found != pages_.end() ? std::optional(found->second) : std::nullopt;
  }

 private:
  std::map<std::string, Page> pages_;
};

}  // namespace wick::emu::internal
