// SPDX-License-Identifier: Apache-2.0
// Limits on how many jobs may run at once, and start in a day, a week and a month.
#pragma once

#include <map>

#include "core/model/record_kinds.hpp"
#include "internal/fields.hpp"

namespace berth {

/// In UTC. A week begins on Monday.
enum class Period { daily, weekly, monthly };
constexpr std::array<std::string_view, 3> names(Period /*tag*/) { return {"daily", "weekly", "monthly"}; }
inline constexpr std::array periods{Period::daily, Period::weekly, Period::monthly};

struct ScopeLimits {
  std::optional<int64_t> concurrency;
  std::map<Period, int64_t> budgets;
};

/// Every job is in this scope, as well as in the one that it names.
inline constexpr const char* whole_node = "*";

using ScopeConfig = std::map<std::string, ScopeLimits>;

struct Spending {
  int64_t until_ms = 0;
  int64_t jobs = 0;

  void fields(auto& field) { BERTH_FIELDS(field.required, until_ms, jobs); }
};

/// What a scope has spent in the latest period of each kind.
struct Ledger {
  static constexpr std::string_view kind = record_kinds::ledger;

  std::string scope;
  std::map<std::string, Spending> spending;  ///< By the period's name.

  void fields(auto& field) { BERTH_FIELDS(field.required, scope, spending); }
};

}  // namespace berth
