// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/model/syntax/egress.hpp"

namespace berth::network {

struct Restriction {
  Address address;
  AllowList allowed;
};
using Restrictions = std::map<std::string, Restriction>;  ///< By instance.

/// Keeps the nftables table `inet berth_egress`, which exists only while some instance's egress is limited.
///
/// Each instance has a set of the addresses that it has resolved. Unlike our other table this one is never rebuilt,
/// since nothing else remembers those.
class EgressFilter {
 public:
  Result<> apply(const Restrictions& restrictions);
  /// Puts the rules back if they are not as apply() left them.
  Result<> repair(const Restrictions& restrictions);
  /// Those that an earlier daemon left, with nothing allowed.
  static Restrictions found_in_force();

 private:
  std::string listing_;
};

}  // namespace berth::network
