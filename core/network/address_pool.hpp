// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <functional>
#include <map>
#include <set>

#include "core/model/addressing.hpp"

namespace berth::network {

/// Which instance has which address, and which addresses are kept for containers between their instances.
class AddressPool {
 public:
  using Filter = std::function<bool(Address)>;

  /// Records an instance's first address.
  void reserve(const std::string& id, Address address) {
    if (by_id_.emplace(id, address).second) held_.insert(address);
  }

  void release(const std::string& id) {
    if (const auto entry = by_id_.extract(id)) held_.erase(held_.find(entry.mapped()));
  }

  /// A fixed address is kept for both the container that is replaced and the one that replaces it.
  void keep(Address address, const std::string& container) { kept_[address].insert(container); }
  void let_go(Address address, const std::string& container) {
    if (kept_[address].erase(container); kept_[address].empty()) kept_.erase(address);
  }

  /// Whether it is neither an instance's nor kept.
  [[nodiscard]] bool is_free(Address address) const { return !held_.contains(address) && !kept_.contains(address); }
  [[nodiscard]] bool keeps_any_in(const Subnet& subnet) const {
    const auto next = kept_.lower_bound(subnet.base);
    return next != kept_.end() && subnet.contains(next->first);
  }

  [[nodiscard]] bool has_free(const Pool& pool, const std::set<Address>& unwanted) const {
    for (uint64_t offset = 0; offset < pool.range.size(); ++offset) {
      const Address candidate = pool.range.base.plus(static_cast<uint32_t>(offset));
      if (pool.allows(candidate) && is_free(candidate) && !unwanted.contains(candidate)) return true;
    }
    return false;
  }

  /// The next free address that is not `unwanted`. Going round the range leaves one that was just released unused for
  /// as long as possible.
  std::optional<Address> next_free(const Pool& pool, const Filter& unwanted) {
    uint64_t& cursor = cursors_[pool.range];
    for (uint64_t tried = 0; tried < pool.range.size(); ++tried) {
      const Address candidate = pool.range.base.plus(static_cast<uint32_t>(cursor++ % pool.range.size()));
      if (pool.allows(candidate) && is_free(candidate) && !unwanted(candidate)) return candidate;
    }
    return std::nullopt;
  }

  [[nodiscard]] std::optional<Address> find(const std::string& id) const {
    const auto found = by_id_.find(id);
    return found != by_id_.end() ? std::optional(found->second) : std::nullopt;
  }

  /// Of instances.
  [[nodiscard]] bool empty() const { return by_id_.empty(); }

 private:
  std::map<std::string, Address> by_id_;
  std::multiset<Address> held_;
  std::map<Address, std::set<std::string>> kept_;
  std::map<Subnet, uint64_t> cursors_;
};

}  // namespace berth::network
