// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/start.hpp>

#include "core/model/syntax/address.hpp"

namespace berth {

/// All that an instance may reach beyond its own networks.
struct AllowList {
  std::vector<Subnet> subnets;
  Strings names;  ///< In lower case. One that begins "*." stands for every name below it.

  /// From names, addresses and CIDRs.
  static Result<AllowList> parse(const Strings& entries);
  [[nodiscard]] bool allows(std::string_view name) const;
};

/// Reads what a user writes: `none`, `all`, or entries, which commas may join. `all` gives no list.
Result<std::optional<Strings>> parse_egress(const Strings& written);

}  // namespace berth
