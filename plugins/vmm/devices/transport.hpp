// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <array>
#include <memory>
#include <mutex>

#include "plugins/vmm/devices/device.hpp"

namespace berth::vmm {

/// virtio over MMIO, version 2. Any thread.
///
/// The registers are a page of memory that the guest can read, so only its writes leave the VM. No device's
/// configuration changes, so the interrupt status is constant, and acknowledging it needs no work either.
class Transport {
 public:
  static constexpr size_t page_bytes = 4096;
  static constexpr uint64_t notify_register = 0x50;
  static constexpr uint64_t acknowledge_register = 0x64;

  Transport(const GuestMemory& memory, std::unique_ptr<Device> device);

  [[nodiscard]] const uint32_t* page() const { return page_.data(); }
  void write(uint64_t offset, uint32_t value);

  struct Served {
    bool interrupt = false;
    int awaited = -1;  ///< As Device::awaited().
  };
  Served serve();

 private:
  struct Choices {
    uint32_t features = 0;
    uint32_t queue = 0;
    uint32_t status = 0;
  };

  void write_queue(uint64_t offset, uint32_t value);
  void show();

  alignas(page_bytes) std::array<uint32_t, page_bytes / 4> page_{};
  const GuestMemory& memory_;
  std::unique_ptr<Device> device_;
  DeviceInfo info_;
  std::mutex mutex_;
  Choices chosen_;
  std::vector<QueueLayout> layouts_;
  std::vector<Queue> queues_;
};

}  // namespace berth::vmm
