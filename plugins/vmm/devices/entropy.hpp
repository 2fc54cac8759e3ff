#pragma once

#include "plugins/vmm/devices/device.hpp"

namespace berth::vmm {

/// Random bytes from the node's kernel.
class Entropy : public Device {
 public:
  [[nodiscard]] DeviceFacts facts() const override;
  void serve(std::span<Queue> queues) override;
};

}  // namespace berth::vmm
