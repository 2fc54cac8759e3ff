#include "plugins/vmm/channel/protocol.hpp"

#include "support/text.hpp"

namespace berth::vmm {

std::string parse_mac(std::string_view text) {
  std::string bytes;
  for (const std::string& digits : split(text, ':'))
    bytes += static_cast<char>(parse_integer<uint8_t>(digits, 16).value_or(0));
  bytes.resize(6);
  return bytes;
}

}  // namespace berth::vmm
