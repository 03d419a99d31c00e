#include "coverage/page.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "wick/internal/options/html.h"

namespace wick::tool {
namespace {

constexpr char kPageHead[] = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Wick coverage</title>
<style>
:root { color-scheme: light dark; --page: #fff; --ink: #1c2128; --faint: #59636e; --rule: #d8dee4;
  --done: #1a7f52; --missed: #a4262c; --missed-back: #fdeeee; --doubt: #8a5a00; }
@media (prefers-color-scheme: dark) {
  :root { --page: #14181d; --ink: #e3e8ee; --faint: #9aa5b1; --rule: #323a44;
    --done: #4cc38a; --missed: #ffa3a3; --missed-back: #3a1f22; --doubt: #e6b450; }
}
body { font: 15px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--page);
  max-width: 68rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word; }
h1 { margin: 0; }
h2 { margin: 2.2rem 0 .6rem; padding-bottom: .3rem; border-bottom: 1px solid var(--rule); }
h2 small, p, th, .code, .cases { color: var(--faint); font-weight: normal; }
h3, summary { font-size: 1rem; font-weight: 600; margin: .7rem 0 .4rem; }
summary { cursor: pointer; }
nav { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(14rem, 40%), 1fr));
  gap: .8rem; }
nav a { color: inherit; text-decoration: none; border: 1px solid var(--rule); border-radius: 8px;
  padding: .7rem .9rem; }
nav a:hover { border-color: var(--faint); }
nav b { display: block; font-size: 1.5rem; }
nav b small { color: var(--faint); font-size: 1rem; font-weight: normal; }
.bar { height: 6px; margin-top: .4rem; border-radius: 3px; background: var(--rule); }
.bar div { height: 100%; border-radius: 3px; background: var(--done); }
ul { display: flex; flex-wrap: wrap; gap: .35rem; list-style: none; margin: 0; padding: 0; }
li { color: var(--missed); background: var(--missed-back); border-radius: 4px;
  padding: .1rem .5rem; font-size: .9rem; }
details { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-size: .9rem; }
th, td { padding: .2rem .6rem; border-bottom: 1px solid var(--rule); text-align: left;
  vertical-align: top; }
th:first-child { width: 32%; }
.number { width: 5rem; text-align: right; font-variant-numeric: tabular-nums; }
.code { width: 4rem; }
.file { overflow-wrap: anywhere; }
em { color: var(--doubt); font-style: normal; }
</style>
<h1>Wick coverage</h1>
)";

std::string NameOnPage(const Checklist::Item& item) {
  return AsHtml(absl::StrReplaceAll(item.name, {{"->", " → "}}));
}

std::string SummaryCard(const Checklist& list) {
  const size_t exercised = list.CountExercised(), expected = list.CountExpected();
  return absl::StrFormat(
      "<a href=\"#%s\">%s<b>%d <small>of %d</small></b>"
      "<div class=\"bar\"><div style=\"width: %d%%\"></div></div></a>\n",
      list.key, list.title, exercised, expected, 100 * exercised / expected);
}

std::string RowOfItem(const Checklist::Item& item) {
  return absl::StrFormat(
      "<tr><td>%s%s<td class=\"code\">%s<td class=\"number\">%d<td class=\"number\">%s"
      "<td class=\"cases\">%s\n",
      NameOnPage(item),
      !item.is_expected        ? " <em>not in the total</em>"
      : item.has_only_failed() ? " <em>always failed</em>"
                               : "",
      item.code ? absl::StrFormat("0x%02x", *item.code) : "", item.count,
      item.failed != 0 ? std::to_string(item.failed) : "", AsHtml(item.DescribeCases()));
}

std::string SectionOfList(const Checklist& list) {
  std::string missed, rows;
  bool has_codes = false, has_failures = false, has_cases = false;
  for (const Checklist::Item& item : list.items) {
    if (item.count != 0) {
      rows += RowOfItem(item);
      has_codes |= item.code.has_value();
      has_failures |= item.failed != 0;
      has_cases |= !item.cases.empty();
    } else if (item.is_expected) {
      missed += "<li>" + NameOnPage(item) + "\n";
    }
  }
  const size_t exercised = list.CountExercised(), expected = list.CountExpected();
  std::string html = absl::StrFormat("<h2 id=\"%s\">%s <small>%d of %d</small></h2>\n", list.key,
                                     list.title, exercised, expected);
  if (!missed.empty()) {
    absl::StrAppendFormat(&html, "<h3>Not exercised (%d)</h3>\n<ul>\n%s</ul>\n",
                          expected - exercised, missed);
  }
  if (rows.empty()) return html;
  // A long table starts folded, so that what is missing stays in view.
  constexpr int kLongestOpenTable = 25;
  const bool is_open = std::ranges::count(rows, '\n') <= kLongestOpenTable;
  absl::StrAppendFormat(
      &html,
      "<details%s><summary>Exercised (%d)</summary>\n<table>\n<tr><th>Name<th class=\"code\">%s"
      "<th class=\"number\">Times<th class=\"number\">%s<th>%s\n%s</table></details>\n",
      is_open ? " open" : "", exercised, has_codes ? "Code" : "", has_failures ? "Failed" : "",
      has_cases ? list.cases_title : "", rows);
  return html;
}

}  // namespace

std::string CoveragePage(const Tally& tally) {
  std::string html = kPageHead, cards, sections, files;
  absl::StrAppendFormat(&html, "<p>From <a href=\"#traces\">%s</a>.</p>\n",
                        tally.DescribeSources());
  for (const Tally::Source& each : tally.sources()) {
    absl::StrAppendFormat(&files, "<tr><td class=\"file\">%s<td class=\"number\">%d\n",
                          AsHtml(each.name), each.records);
    if (each.damage.ok()) continue;
    absl::StrAppendFormat(&html, "<p><em>%s.</em></p>\n",
                          AsHtml(std::string(each.damage.message())));
  }
  for (const Checklist* list : tally.checklists()) {
    cards += SummaryCard(*list);
    sections += SectionOfList(*list);
  }
  absl::StrAppendFormat(&html,
                        "<nav>\n%s</nav>\n%s<h2 id=\"traces\">Traces</h2>\n"
                        "<table>\n<tr><th>File<th class=\"number\">Records\n%s</table>\n</html>\n",
                        cards, sections, files);
  return html;
}

}  // namespace wick::tool
