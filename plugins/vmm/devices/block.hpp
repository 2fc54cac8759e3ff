// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/fd.hpp>

#include "plugins/vmm/devices/device.hpp"

namespace berth::vmm {

/// A disk in a file. It is read-only if the file was opened so, and never grows.
class Block : public Device {
 public:
  /// Unless it is `durable`, a flush does nothing.
  Block(SharedFd file, bool durable);

  [[nodiscard]] DeviceInfo info() const override;
  void serve(std::span<Queue> queues) override;

 private:
  uint8_t carry_out(Chain& chain);
  bool transfer(Buffers& buffers, uint64_t sector, bool writing) const;

  SharedFd file_;
  uint64_t sectors_;
  bool read_only_;
  bool durable_;
  bool lost_writes_ = false;
};

}  // namespace berth::vmm
