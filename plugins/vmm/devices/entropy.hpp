// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <linux/virtio_ids.h>
#include <sys/random.h>

#include <array>

#include "plugins/vmm/devices/device.hpp"

namespace berth::vmm {

/// Random bytes from the node's kernel.
class Entropy : public Device {
 public:
  [[nodiscard]] DeviceInfo info() const override { return {VIRTIO_ID_RNG}; }
  void serve(std::span<Queue> queues) override {
    queues[0].serve_each([](Chain& chain) -> size_t {
      std::array<char, 256> bytes{};
      const size_t count =
          std::max<ssize_t>(::getrandom(bytes.data(), std::min(bytes.size(), chain.writable.size()), 0), 0);
      chain.writable.put(bytes.data(), count);
      return count;
    });
  }
};

}  // namespace berth::vmm
