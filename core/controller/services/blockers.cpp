// SPDX-License-Identifier: Apache-2.0
#include "core/controller/services/blockers.hpp"

#include "core/base/log.hpp"
#include "core/controller/dispatch.hpp"

namespace berth::controller {
namespace {

/// After a refusal that is no outage. Each try is audited, and an `apply` or a `start` brings one at once.
constexpr BackOff hopeless_back_off{500, 3'600'000};
constexpr size_t most_audited_obstacles = 32;

}  // namespace

void Blockers::forget_removed_services() {
  std::erase_if(services_, [this](const auto& entry) { return state_.services.find(entry.first) == nullptr; });
}

void Blockers::note_obstacle(const ServiceRecord& record, const Error& obstacle) {
  OfService& known = of(record.key());
  known.obstacle = obstacle;
  if (obstacle.status == Status::unavailable || known.audited.contains(obstacle.message) ||
      known.audited.size() >= most_audited_obstacles)
    return;
  state_.audit("refused", record, obstacle.message);
  state_.then([this, key = record.key(), text = obstacle.message] { of(key).audited.insert(text); });
}

void Blockers::note_refusal(const Placement& placement, const Error& refusal) {
  Refusal& last = of(placement.key()).refusals[placement.node];
  if (last.until_ms > state_.steady_ms()) return;  // Another replica has had the same answer.
  if (last.error.message != refusal.message)
    log::warning("node ", placement.node, " did not take service ", placement.key(), ": ", refusal.message);
  const int64_t pause = (may_pass(refusal) ? outage_back_off : hopeless_back_off).ms_after(last.count);
  last = {refusal, last.count + 1, state_.steady_ms() + pause};
}

StringMap Blockers::recent_refusals(const std::string& key) {
  StringMap recent;
  for (const auto& [node, refusal] : of(key).refusals) {
    if (refusal.until_ms > state_.steady_ms()) recent[node] = refusal.error.message;
  }
  return recent;
}

}  // namespace berth::controller
