// A connection book that processes share, with a file for each page.
#pragma once

#include "wick/internal/adapter/connection_book.h"

namespace wick::emu::internal {

class SharedBook final : public ConnectionBook {
 public:
  explicit SharedBook(const std::string& fabric_folder);

  void Write(const std::string& name, const Page& page) override;
  void Erase(const std::string& name) override;
  // Nothing, if its writer has died.
  std::optional<Page> Read(const std::string& name) const override;

 private:
  const std::string folder_;
};

}  // namespace wick::emu::internal
