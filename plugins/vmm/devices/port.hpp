// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/fd.hpp>
#include <deque>

#include "plugins/vmm/devices/device.hpp"

namespace berth::vmm {

/// The channel to the guest: a virtio console with one port that is not a terminal, joined to a stream socket.
class Port : public Device {
 public:
  explicit Port(SharedFd socket) : socket_(std::move(socket)) {}

  [[nodiscard]] DeviceInfo info() const override;
  void serve(std::span<Queue> queues) override;
  [[nodiscard]] int awaited(std::span<const Queue> queues) const override;
  void reset() override;

 private:
  SharedFd socket_;
  std::deque<uint16_t> events_;  ///< For the guest.
  bool open_ = false;            ///< Until then the guest's kernel would throw input away.
};

}  // namespace berth::vmm
