// SPDX-License-Identifier: Apache-2.0
#include "core/store/catalog_store.hpp"

namespace berth::store {
namespace {

template <class Record>
Result<> load_records(Store& store, policy::Records<Record>& records) {
  const auto stored = BERTH_TRY(store.load<Record>());
  for (const Record& record : stored) records[record.key()] = record;
  return {};
}

template <class Record>
void add_differences(Changes& changes, const policy::Records<Record>& before, const policy::Records<Record>& after) {
  for (const auto& [key, record] : before)
    if (!after.contains(key)) changes.push_back(Change::erase<Record>(key));
  for (const auto& [key, record] : after)
    if (!before.contains(key) || before.at(key) != record) changes.push_back(Change::put(key, record));
}

}  // namespace

Result<policy::Catalog> load_catalog(Store& store) {
  policy::Catalog catalog;
  BERTH_TRY(load_records(store, catalog.networks));
  BERTH_TRY(load_records(store, catalog.volumes));
  return catalog;
}

Changes changes_between(const policy::Catalog& before, const policy::Catalog& next) {
  Changes changes;
  add_differences(changes, before.networks, next.networks);
  add_differences(changes, before.volumes, next.volumes);
  return changes;
}

}  // namespace berth::store
