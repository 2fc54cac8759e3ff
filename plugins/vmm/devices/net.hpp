// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/fd.hpp>

#include "plugins/vmm/devices/device.hpp"

namespace berth::vmm {

/// A network card on a tap that does not block, and whose frames have a header of `header_bytes`.
class Net : public Device {
 public:
  static constexpr int header_bytes = 12;

  /// `mac` is six bytes.
  Net(SharedFd tap, std::string mac) : tap_(std::move(tap)), mac_(std::move(mac)) {}

  [[nodiscard]] DeviceInfo info() const override;
  void serve(std::span<Queue> queues) override;
  [[nodiscard]] int awaited(std::span<const Queue> queues) const override;

 private:
  SharedFd tap_;
  std::string mac_;
  bool gone_ = false;
};

}  // namespace berth::vmm
