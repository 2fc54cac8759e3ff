#pragma once

#include <functional>
#include <map>
#include <set>

#include "core/model/address.hpp"

namespace berth {

/// Which instance has which address, and which addresses are kept for containers between their instances.
class AddressPool {
 public:
  using Filter = std::function<bool(Address)>;
  explicit AddressPool(Subnet subnet) : subnet_(subnet) {}

  /// Records an instance's address, even one outside the subnet.
  void reserve(const std::string& id, Address address);
  void release(const std::string& id);
  void keep(Address address) { kept_.insert(address); }
  void let_go(Address address) { kept_.erase(address); }

  /// Whether it is the pool's, and neither an instance's nor kept.
  [[nodiscard]] bool is_free(Address address) const;
  /// The next free address that is not `unwanted`. Going round the pool leaves one that was just released unused for
  /// as long as possible.
  Result<Address> next_free(const Filter& unwanted);
  [[nodiscard]] std::optional<Address> find(const std::string& id) const;
  /// Of instances.
  [[nodiscard]] bool empty() const { return by_id_.empty(); }

 private:
  Subnet subnet_;
  std::map<std::string, Address> by_id_;
  std::multiset<Address> held_;
  std::set<Address> kept_;
  uint32_t cursor_ = 0;
};

}  // namespace berth
