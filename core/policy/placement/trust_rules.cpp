// SPDX-License-Identifier: Apache-2.0
#include "core/policy/placement/trust_rules.hpp"

#include "support/text.hpp"

namespace berth::policy {
namespace {

bool signed_by_one_of(const Strings& keys, const Action& action) {
  return keys.empty() ||
         std::ranges::any_of(keys, [&action](const auto& key) { return contains(action.signers, key); });
}

bool permits(const TrustRule& rule, const Action& action) {
  return (rule.kinds.empty() || contains(rule.kinds, action.kind)) &&
         (rule.projects.empty() || contains(rule.projects, action.project)) && action.tier >= rule.least_tier &&
         action.isolation >= rule.least_isolation && signed_by_one_of(rule.signers, action);
}

}  // namespace

Result<> check_trust_rules(const TrustConfig& config, const Action& action) {
  if (!signed_by_one_of(config.signers, action))
    return invalid("denied: the image is not signed by any of trust.signers; see `berth image sign`");
  const auto permitting = [&action](const TrustRule& rule) { return permits(rule, action); };
  if (config.rules.empty() ? permitting({}) : std::ranges::any_of(config.rules, permitting)) return {};
  return invalid("denied: no rule permits a ", action.kind, " of project ", action.project, " at tier ",
                 name_of(action.tier), " with isolation ", name_of(action.isolation),
                 action.signers.empty() ? "" : " and that image's signers");
}

}  // namespace berth::policy
