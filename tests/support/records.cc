#include "support/records.h"

#include <filesystem>
#include <fstream>

#include "absl/strings/str_split.h"

namespace wick::testing {
namespace {

std::vector<Row> ReadTable(const std::string& path) {
  std::ifstream file(path);
  std::string line;
  if (!std::getline(file, line)) throw std::runtime_error("cannot read " + path);
  const std::vector<std::string> columns = absl::StrSplit(line, '\t');
  std::vector<Row> rows;
  while (std::getline(file, line)) {
    std::vector<std::string> cells = absl::StrSplit(line, '\t');
    cells.resize(columns.size());
    Row& row = rows.emplace_back();
    for (size_t i = 0; i < columns.size(); ++i) row[columns[i]] = cells[i];
  }
  return rows;
}

}  // namespace

std::vector<Row> Records(const std::string& table) {
  return ReadTable(WICK_RECORDS "/" + table + ".tsv");
}

Row Record(const std::string& table, const std::string& name) {
  std::vector<Row> rows = Records(table);
  std::erase_if(rows, [&](const Row& row) { return row.at("name") != name; });
  if (rows.size() != 1) throw std::runtime_error(table + " has not exactly one row named " + name);
  return rows[0];
}

uint64_t Number(const std::string& text) { return std::stoull(text, nullptr, 0); }

void EvidenceTest::SetUp() {
  if (!std::filesystem::exists(WICK_EVIDENCE))
    GTEST_SKIP() << "the captures and command traces are absent from " << WICK_EVIDENCE;
}

std::string EvidenceTest::PathOf(const std::string& name) { return WICK_EVIDENCE "/" + name; }

std::vector<Row> EvidenceTest::Table(const std::string& name) { return ReadTable(PathOf(name)); }

}  // namespace wick::testing
