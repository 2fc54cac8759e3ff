// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/model/syntax/egress.hpp"
#include "core/network/nftables.hpp"

namespace berth::network {

struct Restriction {
  Address address;  ///< Its first. The limit holds for its whole link.
  AllowList allowed;
};
using Restrictions = std::map<std::string, Restriction>;  ///< By instance.

/// Keeps the nftables table `inet berth_egress`, which exists only while some instance's egress is limited.
///
/// Each instance has sets of the addresses that it has resolved. Unlike our other table this one is never rebuilt,
/// since nothing else remembers those.
class EgressFilter {
 public:
  Result<> apply(Nftables& nftables, const Restrictions& restrictions);
  /// Another program has changed the table.
  void forget() { sets_.reset(); }
  /// Those that an earlier daemon left, with nothing allowed.
  static Restrictions found_in_force();

 private:
  std::optional<Strings> sets_;  ///< The names of those in the kernel, once they are known.
};

}  // namespace berth::network
