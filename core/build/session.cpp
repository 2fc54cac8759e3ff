// SPDX-License-Identifier: Apache-2.0
#include "core/build/session.hpp"

namespace berth::build {

Result<StepOutcome> StepWork::remembered(Strings parts, const std::function<Result<StepOutcome>()>& make) {
  parts.insert(parts.end(), {lower->manifest.digest, session.plan.epoch ? cat(*session.plan.epoch) : ""});
  const std::string key = session.key_of(parts);
  // Two stages or builds that have a step in common do it once.
  const Cache::Claim turn = BERTH_TRY(session.cache.claim(key, Sharing::locked, session.deadline()));
  if (auto known = no_cache ? std::nullopt : session.cache.find(key)) return *std::move(known);
  StepOutcome made = BERTH_TRY(make());
  if (made.created_ms == 0) std::tie(made.created_ms, was_cached) = std::pair(now_ms(), false);
  session.cache.put(key, made);
  return made;
}

}  // namespace berth::build
