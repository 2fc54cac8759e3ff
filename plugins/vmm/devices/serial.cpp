// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/devices/serial.hpp"

#include <linux/serial_reg.h>

#include "support/text.hpp"

namespace berth::vmm {
namespace {

constexpr size_t kept_bytes = 16 << 10;
constexpr size_t shown_lines = 5;
constexpr size_t shown_line_bytes = 160;

}  // namespace

void Serial::write(unsigned offset, uint8_t value) {
  const std::lock_guard lock(mutex_);
  if (offset == UART_LCR) setting_speed_ = (value & UART_LCR_DLAB) != 0;
  if (offset != UART_TX || setting_speed_) return;
  text_ += value < 0x80 ? static_cast<char>(value) : '?';
  if (text_.size() > 2 * kept_bytes) text_.erase(0, kept_bytes);
}

uint8_t Serial::read(unsigned offset) {
  return offset == UART_LSR ? UART_LSR_TEMT | UART_LSR_THRE : offset == UART_IIR ? UART_IIR_NO_INT : 0;
}

std::string Serial::last_lines() const {
  const std::lock_guard lock(mutex_);
  const size_t panic = text_.find("Kernel panic");
  std::vector<std::string> lines;
  for (const std::string& line : split(std::string_view(text_).substr(0, text_.find('\n', panic)), '\n')) {
    if (!trim(line).empty()) lines.push_back(printable(trim(line)).substr(0, shown_line_bytes));
    if (lines.size() > shown_lines) lines.erase(lines.begin());
  }
  return join(lines, " | ");
}

}  // namespace berth::vmm
