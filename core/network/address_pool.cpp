#include "core/network/address_pool.hpp"

namespace berth {

void AddressPool::reserve(const std::string& id, Address address) {
  if (by_id_.emplace(id, address).second) held_.insert(address);
}

bool AddressPool::is_free(Address address) const {
  return subnet_.contains(address) && !held_.contains(address) && !kept_.contains(address);
}

Result<Address> AddressPool::next_free(const Filter& unwanted) {
  // Not the subnet's first address, the gateway, or the last.
  const auto usable = static_cast<uint32_t>(subnet_.size() - 3);
  for (uint32_t tried = 0; tried < usable; ++tried) {
    const Address candidate{subnet_.gateway().value + 1 + cursor_};
    cursor_ = (cursor_ + 1) % usable;
    if (is_free(candidate) && !unwanted(candidate)) return candidate;
  }
  return fail(Status::unavailable, "every address in ", subnet_.text(), " is in use; widen compute.subnet");
}

void AddressPool::release(const std::string& id) {
  if (const auto entry = by_id_.extract(id)) held_.erase(held_.find(entry.mapped()));
}

std::optional<Address> AddressPool::find(const std::string& id) const {
  const auto found = by_id_.find(id);
  return found != by_id_.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace berth
