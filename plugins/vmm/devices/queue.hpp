// SPDX-License-Identifier: Apache-2.0
// A split virtqueue. The guest is hostile, and may change its memory at any moment: each value is read once, and
// checked.
#pragma once

#include <sys/uio.h>

#include <optional>
#include <vector>

#include "plugins/vmm/devices/guest_memory.hpp"

namespace berth::vmm {

/// Pieces of guest memory, used up from the front.
class Buffers {
 public:
  void add(char* start, size_t length);
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] const iovec* pieces() const { return pieces_.data() + first_; }
  [[nodiscard]] int count() const { return static_cast<int>(pieces_.size() - first_); }

  /// Each of these does nothing, and returns false, if there is too little.
  bool take(void* out, size_t length);
  bool put(const void* data, size_t length);
  bool skip(size_t length);
  /// Null if there is none.
  char* split_off_last_byte();

 private:
  bool consume(size_t length, auto use);

  std::vector<iovec> pieces_;
  size_t first_ = 0;
  size_t size_ = 0;
};

struct Chain {
  uint16_t head = 0;
  Buffers readable;
  Buffers writable;
};

struct QueueLayout {
  uint32_t size = 0;
  uint64_t descriptors = 0;
  uint64_t available = 0;
  uint64_t used = 0;
};

/// A queue that breaks a rule stops for good, until its device is reset.
class Queue {
 public:
  static constexpr uint32_t max_size = 256;

  void enable(const GuestMemory& memory, const QueueLayout& layout);
  [[nodiscard]] bool enabled() const { return memory_ != nullptr; }
  [[nodiscard]] bool has_work() const;

  /// The next chain, which stays the next until it is finished.
  std::optional<Chain> peek();
  void finish(const Chain& chain, size_t written);
  /// Whether the guest wants to hear of chains that have been finished since this was last asked.
  bool owes_interrupt();

  /// Finishes what is waiting, or as much as a guest that keeps adding may have in one turn. `serve` returns how much
  /// it wrote, or nothing to leave the chain for later.
  void serve_each(auto serve) {
    for (uint32_t turns = 0; turns < max_size; ++turns) {
      auto chain = peek();
      const std::optional<size_t> written = chain ? std::optional<size_t>(serve(*chain)) : std::nullopt;
      if (!written) return;
      finish(*chain, *written);
    }
  }

 private:
  std::optional<Chain> follow(uint16_t head) const;

  const GuestMemory* memory_ = nullptr;
  uint32_t size_ = 0;
  const char* descriptors_ = nullptr;
  uint16_t* available_ = nullptr;
  uint16_t* used_ = nullptr;
  uint16_t next_ = 0;
  bool finished_some_ = false;
};

}  // namespace berth::vmm
