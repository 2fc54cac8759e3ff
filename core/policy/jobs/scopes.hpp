// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/start.hpp>

#include "core/model/budget.hpp"

namespace berth::policy {

/// When the period that holds this moment ends.
int64_t end_of(Period period, int64_t time_ms);

/// The slots and budgets of a node's scopes, in memory. An empty name is no scope but the whole node.
class Scopes {
 public:
  Scopes(ScopeConfig config, const std::vector<Ledger>& ledgers);

  [[nodiscard]] const ScopeConfig& config() const { return config_; }
  [[nodiscard]] Result<> check_name(const std::string& scope) const;

  /// The scope that has no slot left for a job of this one, if any.
  [[nodiscard]] std::optional<std::string> full(const std::string& scope) const;
  void take_slot(const std::string& scope);
  void free_slot(const std::string& scope);
  [[nodiscard]] int64_t slots_taken(const std::string& scope) const;

  /// Fails, saying when the budget resets, if one more job would be over it.
  [[nodiscard]] Result<> check_budget(const std::string& scope, int64_t now_ms) const;
  /// Charges for one job, and returns the moment to count that as.
  int64_t charge(const std::string& scope, int64_t now_ms);
  /// A period that has since ended gets nothing back. A count of -1 undoes a refund.
  void refund(const std::string& scope, int64_t charged_ms, int count = 1);
  [[nodiscard]] Spending spent(const std::string& scope, Period period, int64_t now_ms) const;
  /// Those that a job of this scope changes.
  [[nodiscard]] std::vector<Ledger> ledgers_of(const std::string& scope) const;

 private:
  /// A clock that is set back must not bring an earlier period's budget again.
  [[nodiscard]] int64_t not_before_last_charge(int64_t now_ms) const;

  ScopeConfig config_;
  std::map<std::string, int64_t> slots_;
  std::map<std::string, Ledger> ledgers_;
};

}  // namespace berth::policy
