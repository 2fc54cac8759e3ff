// The policy gate. It is asked before work starts, and never before it stops.
#pragma once

#include "core/model/trust_config.hpp"

namespace berth {

struct Action {
  std::string kind;
  std::string project;
  Tier tier = Tier::trusted;
  Isolation isolation = Isolation::none;
  Strings signers;  ///< Whose signatures the image has.
};

/// What no rule permits is denied.
Result<> ask_gate(const TrustConfig& config, const Action& action);

}  // namespace berth
