// SPDX-License-Identifier: Apache-2.0
#include "core/runtime/address_book.hpp"

#include "core/base/clock.hpp"

namespace berth::runtime {

void AddressBook::recover(const std::vector<AddressRecord>& records) {
  for (const AddressRecord& record : records) {
    const auto address = Address::parse(record.address);
    if (!address) continue;
    assign(*address, record.service, record.used_ms);
    owned_[record.service].insert(*address);
    idle_[record.service].insert(*address);
  }
}

void AddressBook::assign(Address address, const std::string& service, int64_t used_ms) {
  const std::string former = std::exchange(records_[address], {address.text(), service, used_ms}).service;
  idle_[former].erase(address);
  if (former != service) owned_[former].erase(address);
  if (owned_[former].empty()) owned_.erase(former);
}

std::vector<Address> AddressBook::by_age(const std::set<Address>& addresses) const {
  std::vector<Address> sorted(addresses.begin(), addresses.end());
  std::erase_if(sorted, [this](Address it) { return !network_.subnet().contains(it); });
  std::ranges::stable_sort(sorted, {}, [this](Address it) { return records_.at(it).used_ms; });
  return sorted;
}

Result<AddressBook::Taken> AddressBook::take(const std::string& service) {
  const auto is_owned = [this](Address address) { return records_.contains(address); };
  auto address = network_.keep_one(by_age(idle_[service]), is_owned);
  if (!address) {
    std::set<Address> all;
    for (const auto& [each, record] : records_) all.insert(each);
    address = BERTH_TRY(network_.keep_one(by_age(all), is_owned));
  }
  const Taken taken{*address, is_owned(*address) && records_.at(*address).service == service};
  assign(*address, service, now_ms());
  return taken;
}

store::Change AddressBook::record_of(Address address) {
  owned_[records_.at(address).service].insert(address);
  return store::Change::put(address.text(), records_.at(address));
}

void AddressBook::let_go(Address address) {
  network_.let_go(address);
  if (!records_.contains(address)) return;
  records_.at(address).used_ms = now_ms();
  idle_[records_.at(address).service].insert(address);
  store_.write_lazily({record_of(address)});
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
      assign(*address, service, now_ms());
      changes.push_back(record_of(*address));
    }
  }
  if (!changes.empty()) store_.write_lazily(std::move(changes));
}

}  // namespace berth::runtime
