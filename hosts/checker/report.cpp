// SPDX-License-Identifier: Apache-2.0
#include "hosts/checker/report.hpp"

#include "support/text.hpp"

namespace berth::checker {
namespace {

std::string row(std::string name, std::string hosting, std::string result, std::string_view detail) {
  name.resize(std::max<size_t>(name.size() + 1, 26), ' ');
  hosting.resize(9, ' ');
  result.resize(9, ' ');
  return cat(trim(cat(name, hosting, result, printable(detail))), '\n');
}

std::string hosting_of(const Finding& finding) { return finding.hosting ? cat(name_of(*finding.hosting)) : "-"; }

/// Bytes beyond ASCII are escaped one by one, since a backend's message need not be UTF-8.
std::string xml(std::string_view text) {
  std::string escaped;
  for (const unsigned char byte : printable(text)) {
    const bool plain = byte < 0x7F && !contains(std::string_view("<>&\""), static_cast<char>(byte));
    escaped += plain ? cat(static_cast<char>(byte)) : cat("&#", static_cast<int>(byte), ';');
  }
  return escaped;
}

}  // namespace

size_t count(const Findings& findings, Verdict verdict) {
  return std::ranges::count(findings, verdict, &Finding::result);
}

std::string table_rows(const Findings& findings) {
  const Finding& finding = findings.back();
  if (!finding.applies) return {};
  const auto repeats = [&findings](size_t back) {
    if (findings.size() <= back + 1) return false;
    const auto it = findings.rbegin() + static_cast<ptrdiff_t>(back);
    return it[0].result == Verdict::skipped && it[1].result == Verdict::skipped && it[0].message == it[1].message;
  };
  if (repeats(0))
    return repeats(1) ? "" : row("...", hosting_of(finding), "skipped", "and those that follow, likewise");
  const bool failed = finding.result == Verdict::failed;
  std::string text = findings.size() == 1 ? row("CASE", "HOSTING", "RESULT", "DETAIL") : "";
  text += row(finding.name, hosting_of(finding), failed ? "FAILED" : cat(name_of(finding.result)), finding.message);
  if (failed || finding.result == Verdict::flagged)
    text += cat("    rule: ", finding.rule, "\n    see:  ", finding.documented, '\n');
  for (const std::string& line : split(trim(finding.output), '\n')) text += cat("    log:  ", printable(line), '\n');
  return text;
}

std::string table_ending(const Findings& findings) {
  Strings unclaimed;
  for (const Finding& finding : findings) {
    const auto [group, rest] = cut(finding.name, '.');
    const std::string name(group == "feature" || group == "operation" ? rest.value_or("") : finding.name);
    if (!finding.applies && !contains(unclaimed, name)) unclaimed.push_back(name);
  }
  const size_t flagged = count(findings, Verdict::flagged);
  return cat(unclaimed.empty() ? "" : cat("\nSkipped, since the backend does not claim them: ", join(unclaimed), '\n'),
             '\n', count(findings, Verdict::passed), " passed, ", count(findings, Verdict::failed), " failed, ",
             count(findings, Verdict::skipped), " skipped", flagged > 0 ? cat(", ", flagged, " flagged") : "", '\n');
}

std::string as_junit(const std::string& suite, const Findings& findings) {
  std::string text = cat("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuite name=\"", xml(suite), "\" tests=\"",
                         findings.size(), "\" failures=\"", count(findings, Verdict::failed),
                         R"(" errors="0" skipped=")", count(findings, Verdict::skipped), "\">\n");
  for (const Finding& it : findings) {
    text += cat("  <testcase classname=\"", xml(suite), it.hosting ? '.' + hosting_of(it) : "", "\" name=\"",
                xml(it.name), "\" time=\"", std::to_string(it.seconds), "\">");
    if (it.result == Verdict::skipped) text += cat("<skipped message=\"", xml(it.message), "\"/>");
    if (it.result == Verdict::flagged) {
      text +=
          cat(R"(<properties><property name="flagged" value=")", xml(it.message),
              "\"/></properties><system-out>flagged: ", xml(it.message), ". See ", xml(it.documented), "</system-out>");
    }
    if (it.result == Verdict::failed) {
      text += cat("<failure message=\"", xml(it.message), "\">", xml(it.rule), " See ", xml(it.documented),
                  "</failure><system-err>", xml(it.output), "</system-err>");
    }
    text += "</testcase>\n";
  }
  return text + "</testsuite>\n";
}

}  // namespace berth::checker
