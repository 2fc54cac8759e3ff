// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "hosts/checker/backend_under_test.hpp"

namespace berth::checker {

/// What is flagged is allowed, but an operator should know of it.
enum class Verdict { passed, flagged, failed, skipped };
constexpr std::array<std::string_view, 4> names(Verdict /*tag*/) { return {"passed", "flagged", "failed", "skipped"}; }

/// What came of one case in one hosting mode.
struct Finding {
  std::string name;
  std::optional<Hosting> hosting;
  std::string rule;
  std::string documented;
  Verdict result = Verdict::skipped;
  std::string message;
  std::string output;  ///< What the backend logged, if it failed.
  double seconds = 0;
  bool applies = true;  ///< False for a feature or an operation that the backend does not claim.

  void fields(auto& field) {
    field.required("name", name);
    field.always("hosting", hosting);
    field.required("result", result);
    field.always("message", message);
    BERTH_FIELDS(field.required, rule, documented);
    BERTH_FIELDS(field.always, output, seconds, applies);
  }
};
using Findings = std::vector<Finding>;

size_t count(const Findings& findings, Verdict verdict);

/// What the last of them adds to the table, which comes a row at a time since a run can be long.
std::string table_rows(const Findings& findings);
std::string table_ending(const Findings& findings);

std::string as_junit(const std::string& suite, const Findings& findings);

}  // namespace berth::checker
