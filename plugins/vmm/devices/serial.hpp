// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <cstdint>
#include <mutex>
#include <string>

namespace berth::vmm {

/// As much of a 16550 as the kernel's console needs. It keeps the end of what was printed. Any thread.
class Serial {
 public:
  static constexpr uint16_t first_port = 0x3f8;
  static constexpr uint16_t ports = 8;

  void write(unsigned offset, uint8_t value);
  [[nodiscard]] static uint8_t read(unsigned offset);

  /// Printable, on one line, and without the backtrace that follows a panic's cause.
  [[nodiscard]] std::string last_lines() const;

 private:
  mutable std::mutex mutex_;
  bool setting_speed_ = false;
  std::string text_;
};

}  // namespace berth::vmm
