// SPDX-License-Identifier: Apache-2.0
#include "core/runtime/drains.hpp"

#include "core/network/connections.hpp"

namespace berth::runtime {

constexpr std::chrono::milliseconds drain_poll{100};

EventLoop::Ticket Drains::begin(Drain drain) {
  auto held = std::make_shared<Drain>(std::move(drain));
  drains_.push_back(held);
  if (!next_) next_ = loop_.after(drain_poll, [this] { look(); });
  return held;
}

void Drains::look() {
  std::set<Address> addresses;
  for (const auto& weak : drains_) {
    if (const auto drain = weak.lock(); drain && drain->earliest.passed()) addresses.insert(drain->address);
  }
  if (addresses.empty()) return conclude({}, addresses);
  worker_.submit([this, addresses] {
    loop_.post(
        [this, addresses, busy = network::addresses_with_open_connections(addresses)] { conclude(addresses, busy); });
  });
}

// Where the kernel cannot say, each gets all of its time.
void Drains::conclude(const std::set<Address>& examined, const Result<std::set<Address>>& busy) {
  for (const auto& weak : std::exchange(drains_, {})) {
    const auto drain = weak.lock();
    if (!drain) continue;
    const bool idle = busy && examined.contains(drain->address) && !busy->contains(drain->address);
    if (idle || !drain->worthwhile() || (drain->earliest.passed() && drain->latest.passed())) {
      drain->done();
    } else {
      drains_.push_back(drain);
    }
  }
  next_ = drains_.empty() ? nullptr : loop_.after(drain_poll, [this] { look(); });
}

}  // namespace berth::runtime
