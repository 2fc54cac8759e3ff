// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <string>

#include "plugins/vmm/devices/queue.hpp"

namespace berth::vmm {

struct DeviceInfo {
  uint32_t type = 0;
  uint32_t features = 0;  ///< Those of its own type.
  size_t queues = 1;
  std::string config;  ///< It never changes.
  uint32_t queue_size = Queue::max_size;
};

template <class T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// A virtio device. Its transport calls it from one thread at a time.
class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual DeviceInfo info() const = 0;
  /// Does what can be done now, on every queue.
  virtual void serve(std::span<Queue> queues) = 0;
  /// A descriptor that gives it more to do when it is readable, or -1.
  [[nodiscard]] virtual int awaited(std::span<const Queue> /*queues*/) const { return -1; }
  virtual void reset() {}
};

}  // namespace berth::vmm
