// SPDX-License-Identifier: Apache-2.0
#include "core/runtime/address_book.hpp"

#include "core/base/clock.hpp"

namespace berth::runtime {
namespace {

std::string owner_of(const AddressRecord& record) { return network::owner_key(record.service, record.subnet); }

}  // namespace

void AddressBook::recover(const std::vector<AddressRecord>& records) {
  for (const AddressRecord& record : records) {
    const auto address = Address::parse(record.address);
    if (!address) continue;
    assign(*address, record);
    owned_[owner_of(record)].insert(*address);
    idle_[owner_of(record)].insert(*address);
  }
}

void AddressBook::disown(Address address, const AddressRecord& record) {
  for (network::OwnedAddresses* all : {&owned_, &idle_}) {
    const auto found = all->find(owner_of(record));
    if (found != all->end() && found->second.erase(address) > 0 && found->second.empty()) all->erase(found);
  }
}

void AddressBook::assign(Address address, AddressRecord record) {
  AddressRecord& known = records_[address];
  if (owner_of(known) != owner_of(record)) disown(address, known);
  known = std::move(record);
  idle_[owner_of(known)].erase(address);
}

std::vector<Address> AddressBook::by_age(const std::set<Address>& addresses, const Pool& pool,
                                         const std::set<Address>& reserved) const {
  std::vector<Address> sorted(addresses.begin(), addresses.end());
  std::erase_if(sorted,
                [&](Address it) { return !pool.range.contains(it) || !pool.allows(it) || reserved.contains(it); });
  std::ranges::stable_sort(sorted, {}, [this](Address it) { return records_.at(it).used_ms; });
  return sorted;
}

Result<AddressBook::Taken> AddressBook::take(const ContainerRecord& container, const policy::AddressRequest& request,
                                             const std::set<Address>& reserved) {
  const Pool& pool = request.pool;
  const std::string subnet = request.with(pool.gateway).subnet;
  const std::string owner = network::owner_key(container.owner_of_addresses(), subnet);
  const auto is_spoken_for = [&](Address address) { return records_.contains(address) || reserved.contains(address); };
  auto address =
      request.fixed ? *request.fixed : network_.pick(pool, by_age(idle_[owner], pool, reserved), is_spoken_for);
  if (!address) {
    std::set<Address> all;
    for (const auto& [each, record] : records_) all.insert(each);
    address = BERTH_TRY(network_.pick(pool, by_age(all, pool, reserved), is_spoken_for));
  }
  const Taken taken{*address, records_.contains(*address) && owner_of(records_.at(*address)) == owner};
  if (!taken.reused) network_.forget_connections_of(*address);
  network_.keep(*address, container.id);
  assign(*address, {address->text(), container.owner_of_addresses(), now_ms(), subnet});
  return taken;
}

store::Change AddressBook::announce(Address address) {
  owned_[owner_of(records_.at(address))].insert(address);
  return store::Change::put(address.text(), records_.at(address));
}

store::Change AddressBook::record_of(const std::string& service, const LinkAddress& address) {
  const Address parsed = Address::parse(address.address).value_or({});
  assign(parsed, {address.address, service, now_ms(), address.subnet});
  return announce(parsed);
}

void AddressBook::let_go(Address address, const std::string& container) {
  network_.let_go(address, container);
  if (!records_.contains(address)) return;
  AddressRecord& record = records_.at(address);
  if (const auto subnet = Subnet::parse(record.subnet); subnet && !network_.keeps_any_in(*subnet))
    return forget_all_in(*subnet);
  record.used_ms = now_ms();
  idle_[owner_of(record)].insert(address);
  store_.write_lazily({announce(address)});
}

void AddressBook::forget_all_in(const Subnet& subnet) {
  store::Changes changes;
  for (auto next = records_.lower_bound(subnet.base); next != records_.end() && subnet.contains(next->first);) {
    disown(next->first, next->second);
    changes.push_back(store::Change::erase<AddressRecord>(next->second.address));
    next = records_.erase(next);
  }
  store_.write_lazily(std::move(changes));
}

void AddressBook::forget_all_of(const std::string& service) {
  std::vector<Address> addresses;
  for (auto next = owned_.lower_bound(service); next != owned_.end() && cut(next->first, ' ').first == service; ++next)
    addresses.insert(addresses.end(), next->second.begin(), next->second.end());
  for (const Address address : addresses) {
    disown(address, records_.extract(address).mapped());
    store_.write_lazily({store::Change::erase<AddressRecord>(address.text())});
  }
}

void AddressBook::learn(const dns::MeshView& view) {
  store::Changes changes;
  for (const dns::NameEntry& entry : view.names) {
    const std::string service = cat(entry.project, '/', entry.service);
    Strings given = entry.addresses;
    for (const dns::NamedContainer& container : entry.containers) given.push_back(container.address);
    for (const std::string& text : given) {
      const auto address = Address::parse(text);
      if (!address || network_.subnet().contains(*address)) continue;
      if (records_.contains(*address) && records_.at(*address).service == service) continue;
      changes.push_back(record_of(service, {text}));
    }
  }
  if (!changes.empty()) store_.write_lazily(std::move(changes));
}

}  // namespace berth::runtime
