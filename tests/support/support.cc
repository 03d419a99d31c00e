#include "support/support.h"

#include <filesystem>
#include <fstream>
#include <random>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"

namespace wick::testing {

void FillRandom(MutableBytes bytes, uint64_t seed) {
  std::mt19937_64 random(seed);
  for (size_t at = 0; at < bytes.size(); at += 8) {
    const uint64_t word = random();
    std::memcpy(&bytes[at], &word, std::min<size_t>(8, bytes.size() - at));
  }
}

bool SameBytes(const Endpoint& a, size_t a_offset, const Endpoint& b, size_t b_offset,
               size_t size) {
  return std::memcmp(a.memory.data() + a_offset, b.memory.data() + b_offset, size) == 0;
}

std::vector<uint8_t> FromHex(const std::string& hex) {
  const std::string bytes = absl::HexStringToBytes(hex);
  return {bytes.begin(), bytes.end()};
}

void EvidenceTest::SetUp() {
  if (std::filesystem::exists(PathOf("README.md"))) return;
  const char* ci = std::getenv("CI");
  ASSERT_FALSE(ci != nullptr && std::string(ci) == "true") << "CI needs " << PathOf("");
  GTEST_SKIP() << "the records of real adapters are not at " << PathOf("");
}

std::string EvidenceTest::PathOf(const std::string& name) { return WICK_EVIDENCE "/" + name; }

std::vector<EvidenceTest::Row> EvidenceTest::Table(const std::string& name) {
  std::ifstream file(PathOf(name));
  std::string line;
  std::getline(file, line);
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

EvidenceTest::Row EvidenceTest::Record(const std::string& table, const std::string& column,
                                       const std::string& words) {
  std::vector<Row> rows = Table(table);
  std::erase_if(rows, [&](const Row& row) { return !row.at(column).starts_with(words); });
  if (rows.size() != 1) throw std::runtime_error(table + " has not exactly one row for " + words);
  return rows[0];
}

uint64_t EvidenceTest::Number(const std::string& text) { return std::stoull(text, nullptr, 0); }

}  // namespace wick::testing
