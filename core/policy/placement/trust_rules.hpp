// SPDX-License-Identifier: Apache-2.0
// The trust rules. They are checked before work starts, and never before it stops.
#pragma once

#include "core/model/settings/trust_config.hpp"

namespace berth::policy {

struct Action {
  std::string kind;
  std::string project;
  Tier tier = Tier::trusted;
  Isolation isolation = Isolation::none;
  Strings signers;  ///< Whose signatures the image has.
};

/// What no rule permits is denied.
Result<> check_trust_rules(const TrustConfig& config, const Action& action);

}  // namespace berth::policy
