#pragma once

#include <functional>
#include <map>
#include <set>

#include "core/model/address.hpp"

namespace berth {

/// Which instance has which address.
class AddressPool {
 public:
  explicit AddressPool(Subnet subnet) : subnet_(subnet) {}

  /// Records an address that an instance already has, even one outside the subnet.
  void reserve(const std::string& id, Address address);
  /// The next address that nobody holds and that is not `lingering`. Going round the pool leaves one that was just
  /// released unused for as long as possible.
  Result<Address> lease(const std::string& id, const std::function<bool(Address)>& lingering);
  void release(const std::string& id);
  [[nodiscard]] std::optional<Address> find(const std::string& id) const;
  [[nodiscard]] bool empty() const { return by_id_.empty(); }

 private:
  Subnet subnet_;
  std::map<std::string, Address> by_id_;
  std::multiset<Address> held_;
  uint32_t cursor_ = 0;
};

}  // namespace berth
