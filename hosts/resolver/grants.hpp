#pragma once

#include "core/dns/names.hpp"

namespace berth {

/// Tells the firewall of the addresses that an instance has resolved, as grant_mark describes. Any thread.
class Grants {
 public:
  /// While the process is still privileged.
  Result<> open();
  /// It has taken effect when this returns.
  void grant(Address instance, Address destination) const;

 private:
  Fd socket_;
};

}  // namespace berth
