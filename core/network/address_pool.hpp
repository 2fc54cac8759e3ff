// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <functional>
#include <map>
#include <set>

#include "core/model/syntax/address.hpp"

namespace berth::network {

/// Which instance has which address, and which addresses are kept for containers between their instances.
class AddressPool {
 public:
  using Filter = std::function<bool(Address)>;
  explicit AddressPool(Subnet subnet) : subnet_(subnet) {}

  /// Records an instance's address, even one outside the subnet.
  void reserve(const std::string& id, Address address) {
    if (by_id_.emplace(id, address).second) held_.insert(address);
  }

  void release(const std::string& id) {
    if (const auto entry = by_id_.extract(id)) held_.erase(held_.find(entry.mapped()));
  }

  void keep(Address address) { kept_.insert(address); }
  void let_go(Address address) { kept_.erase(address); }

  /// Whether it is the pool's, and neither an instance's nor kept.
  [[nodiscard]] bool is_free(Address address) const {
    return subnet_.contains(address) && !held_.contains(address) && !kept_.contains(address);
  }

  /// The next free address that is not `unwanted`. Going round the pool leaves one that was just released unused for
  /// as long as possible.
  Result<Address> next_free(const Filter& unwanted) {
    // Not the subnet's first address, the gateway, or the last.
    const auto usable = static_cast<uint32_t>(subnet_.size() - 3);
    for (uint32_t tried = 0; tried < usable; ++tried) {
      const Address candidate{subnet_.gateway().value + 1 + cursor_};
      cursor_ = (cursor_ + 1) % usable;
      if (is_free(candidate) && !unwanted(candidate)) return candidate;
    }
    return fail(Status::unavailable, "every address in ", subnet_.text(), " is in use; widen compute.subnet");
  }

  [[nodiscard]] std::optional<Address> find(const std::string& id) const {
    const auto found = by_id_.find(id);
    return found != by_id_.end() ? std::optional(found->second) : std::nullopt;
  }

  /// Of instances.
  [[nodiscard]] bool empty() const { return by_id_.empty(); }

 private:
  Subnet subnet_;
  std::map<std::string, Address> by_id_;
  std::multiset<Address> held_;
  std::set<Address> kept_;
  uint32_t cursor_ = 0;
};

}  // namespace berth::network
