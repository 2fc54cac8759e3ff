// IPv4 addresses and subnets.
#pragma once

#include <berth/result.hpp>
#include <compare>
#include <cstdint>

namespace berth {

struct Address {
  uint32_t value = 0;  ///< In the machine's byte order.

  static Result<Address> parse(std::string_view text);
  [[nodiscard]] std::string text() const;
  auto operator<=>(const Address&) const = default;
};

struct Subnet {
  Address base;
  int prefix = 32;

  /// Refuses an address that is not the subnet's first.
  static Result<Subnet> parse(std::string_view text);
  [[nodiscard]] std::string text() const { return cat(base.text(), '/', prefix); }
  [[nodiscard]] uint64_t size() const { return uint64_t{1} << (32 - prefix); }
  [[nodiscard]] bool contains(Address address) const { return address.value - base.value < size(); }
  [[nodiscard]] Address gateway() const { return {base.value + 1}; }
};

}  // namespace berth
