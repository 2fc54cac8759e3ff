// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/model/syntax/address.hpp"

namespace berth {

/// Tells the firewall of the addresses that an instance has resolved, as dns::grant_mark describes.
class Grants {
 public:
  /// The process must still be privileged.
  Result<> open();
  /// They have taken effect when this returns. Any thread.
  void grant(Address instance, std::string_view reply) const;

 private:
  Fd ipv4_;
  Fd ipv6_;
};

}  // namespace berth
