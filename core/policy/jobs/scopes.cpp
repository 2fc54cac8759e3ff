// SPDX-License-Identifier: Apache-2.0
#include "core/policy/jobs/scopes.hpp"

#include <ctime>

#include "support/text.hpp"

namespace berth::policy {
namespace {

constexpr int64_t day_ms = 86'400'000;

/// After a larger step, it is the earlier reading that was wrong.
constexpr int64_t largest_step_back_ms = 2 * day_ms;

Strings with_whole_node(const std::string& scope) {
  return scope.empty() ? Strings{whole_node} : Strings{scope, whole_node};
}

std::string describe(const std::string& scope) { return scope == whole_node ? "the node" : "scope " + scope; }

std::string format_time(int64_t time_ms) {
  const std::time_t seconds = time_ms / 1000;
  std::tm parts{};
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", ::gmtime_r(&seconds, &parts))};
}

}  // namespace

int64_t end_of(Period period, int64_t time_ms) {
  using namespace std::chrono;
  const sys_days today{days(time_ms / day_ms)};
  const year_month_day date(today);
  const sys_days end = period == Period::daily    ? today + days(1)
                       : period == Period::weekly ? today + days(8 - weekday(today).iso_encoding())
                                                  : sys_days(date.year() / date.month() / 1 + months(1));
  return end.time_since_epoch().count() * day_ms;
}

Scopes::Scopes(ScopeConfig config, const std::vector<Ledger>& ledgers) : config_(std::move(config)) {
  config_.try_emplace(whole_node);
  for (const Ledger& ledger : ledgers) ledgers_[ledger.scope] = ledger;
}

Result<> Scopes::check_name(const std::string& scope) const {
  if (scope.empty() || (scope != whole_node && config_.contains(scope))) return {};
  Strings known;
  for (const auto& [name, limits] : config_) {
    if (name != whole_node) known.push_back(name);
  }
  return invalid("there is no scope ", quote(scope), " under jobs.scopes",
                 known.empty() ? "" : suggestion(scope, known));
}

int64_t Scopes::slots_taken(const std::string& scope) const { return slots_.contains(scope) ? slots_.at(scope) : 0; }

std::optional<std::string> Scopes::full(const std::string& scope) const {
  for (const std::string& name : with_whole_node(scope)) {
    if (config_.contains(name) && slots_taken(name) >= config_.at(name).concurrency.value_or(INT64_MAX))
      return describe(name);
  }
  return std::nullopt;
}

void Scopes::take_slot(const std::string& scope) {
  for (const std::string& name : with_whole_node(scope)) ++slots_[name];
}

void Scopes::free_slot(const std::string& scope) {
  for (const std::string& name : with_whole_node(scope)) --slots_[name];
}

int64_t Scopes::not_before_last_charge(int64_t now_ms) const {
  const auto ledger = ledgers_.find(whole_node);
  if (ledger == ledgers_.end() || !ledger->second.spending.contains("daily")) return now_ms;
  const int64_t last_day_ms = ledger->second.spending.at("daily").until_ms - day_ms;
  return last_day_ms - now_ms <= largest_step_back_ms ? std::max(now_ms, last_day_ms) : now_ms;
}

Spending Scopes::spent(const std::string& scope, Period period, int64_t now_ms) const {
  const Spending fresh{end_of(period, not_before_last_charge(now_ms))};
  if (!ledgers_.contains(scope)) return fresh;
  const auto& spending = ledgers_.at(scope).spending;
  const auto found = spending.find(std::string(name_of(period)));
  return found != spending.end() && found->second.until_ms == fresh.until_ms ? found->second : fresh;
}

Result<> Scopes::check_budget(const std::string& scope, int64_t now_ms) const {
  Result<> verdict;
  int64_t latest_reset = 0;
  for (const std::string& name : with_whole_node(scope)) {
    for (const auto& [period, budget] : config_.contains(name) ? config_.at(name).budgets : ScopeLimits{}.budgets) {
      const Spending used = spent(name, period, now_ms);
      if (used.jobs < budget || used.until_ms <= latest_reset) continue;
      latest_reset = used.until_ms;
      verdict = fail(Status::conflict, describe(name), " has spent its ", name_of(period), " budget of ", budget,
                     "; it resets at ", format_time(used.until_ms));
    }
  }
  return verdict;
}

int64_t Scopes::charge(const std::string& scope, int64_t now_ms) {
  now_ms = not_before_last_charge(now_ms);
  for (const std::string& name : with_whole_node(scope)) {
    for (const Period period : periods) {
      const Spending used = spent(name, period, now_ms);
      ledgers_[name].spending[std::string(name_of(period))] = {used.until_ms, used.jobs + 1};
    }
    ledgers_[name].scope = name;
  }
  return now_ms;
}

void Scopes::refund(const std::string& scope, int64_t charged_ms, int count) {
  for (const std::string& name : with_whole_node(scope)) {
    for (const Period period : periods) {
      Spending& used = ledgers_[name].spending[std::string(name_of(period))];
      if (used.until_ms == end_of(period, charged_ms)) used.jobs -= count;
    }
    ledgers_[name].scope = name;
  }
}

std::vector<Ledger> Scopes::ledgers_of(const std::string& scope) const {
  std::vector<Ledger> ledgers;
  for (const std::string& name : with_whole_node(scope)) {
    if (ledgers_.contains(name)) ledgers.push_back(ledgers_.at(name));
  }
  return ledgers;
}

}  // namespace berth::policy
