// How many jobs may run at once, and how many may start in a day, a week and a month.
#pragma once

#include <berth/start.hpp>

namespace berth {

/// In UTC. A week begins on Monday.
enum class Period { daily, weekly, monthly };
constexpr std::array<std::string_view, 3> names(Period /*tag*/) { return {"daily", "weekly", "monthly"}; }
inline constexpr std::array periods{Period::daily, Period::weekly, Period::monthly};

/// When the period that holds this moment ends.
int64_t end_of(Period period, int64_t time_ms);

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

  void fields(auto& field) {
    field.required("until_ms", until_ms);
    field.required("jobs", jobs);
  }
};

/// What a scope has spent in the latest period of each kind.
struct Ledger {
  static constexpr std::string_view kind = "ledger";

  std::string scope;
  std::map<std::string, Spending> spending;  ///< By the period's name.

  void fields(auto& field) {
    field.required("scope", scope);
    field.required("spending", spending);
  }
};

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

}  // namespace berth
