// What real adapters are on record as doing: the tables of tests/records, and the captures and
// command traces that lie outside the repository.
#pragma once

#include <gtest/gtest.h>

#include <map>
#include <string>
#include <vector>

namespace wick::testing {

// A row's cells, by the names of their columns.
using Row = std::map<std::string, std::string>;

// The rows of tests/records/TABLE.tsv.
std::vector<Row> Records(const std::string& table);
// The one row of the table whose column "name" has this name.
Row Record(const std::string& table, const std::string& name);
// Decimal, or hexadecimal after 0x.
uint64_t Number(const std::string& text);

// For tests of the captures and traces. They skip only where the whole folder is absent, so a file
// that is missing from it fails them.
class EvidenceTest : public ::testing::Test {
 protected:
  void SetUp() override;
  static std::string PathOf(const std::string& name);
  static std::vector<Row> Table(const std::string& name);
};

}  // namespace wick::testing
