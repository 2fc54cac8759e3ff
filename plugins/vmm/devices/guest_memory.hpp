// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <cstdint>
#include <cstring>
#include <span>

namespace berth::vmm {

/// A guest's RAM, which it does not own. What does not fit below the devices goes on at 4 GiB.
class GuestMemory {
 public:
  static constexpr uint64_t low_limit = uint64_t{3} << 30;
  static constexpr uint64_t high_start = uint64_t{4} << 30;

  explicit GuestMemory(std::span<char> ram) : ram_(ram) {}

  [[nodiscard]] std::span<char> low() const { return ram_.first(std::min<uint64_t>(ram_.size(), low_limit)); }
  [[nodiscard]] std::span<char> high() const { return ram_.subspan(low().size()); }

  /// Null unless all of it is RAM.
  [[nodiscard]] char* find(uint64_t address, uint64_t length) const {
    const std::span<char> region = address < high_start ? low() : high();
    const uint64_t offset = address < high_start ? address : address - high_start;
    return offset <= region.size() && length <= region.size() - offset ? region.data() + offset : nullptr;
  }

  /// For addresses that we chose ourselves, in the first megabyte.
  template <class T>
  void store(uint64_t address, const T& value) const {
    std::memcpy(find(address, sizeof value), &value, sizeof value);
  }

 private:
  std::span<char> ram_;
};

}  // namespace berth::vmm
