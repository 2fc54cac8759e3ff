// SPDX-License-Identifier: Apache-2.0
#include "core/store/migrations.hpp"

#include <span>

#include "core/model/record_kinds.hpp"

namespace berth::store {
namespace {

using RecordMap = std::map<std::pair<std::string, std::string>, std::string>;  // By kind and key.

void apply_changes(RecordMap& records, const Changes& changes) {
  for (const auto& [kind, key, value] : changes) {
    if (value) records[{kind, key}] = *value;
    if (!value) records.erase({kind, key});
  }
}

Changes as_list(const RecordMap& records) {
  Changes list;
  for (const auto& [name, value] : records) list.push_back({name.first, name.second, value});
  return list;
}

/// By the prefix that a PrefixedStore puts on its kinds, which ends in a dot. The outer store's is empty.
std::map<std::string, RecordMap> stores_in(const Changes& records) {
  std::map<std::string, RecordMap> stores{{"", {}}};
  for (const auto& [kind, key, value] : records) {
    if (kind == record_kinds::audit) continue;
    const size_t length = kind.rfind('.') + 1;
    stores[kind.substr(0, length)][{kind.substr(length), key}] = value.value_or("");
  }
  return stores;
}

}  // namespace

const Migrations& released_migrations() {
  static const Migrations migrations{to_schema_2()};
  return migrations;
}

Result<> check_schema(int schema, std::string_view subject, const Migrations& migrations) {
  if (schema < 1) return invalid(subject, " is damaged: it has no schema version; it was left untouched");
  if (schema <= newest_schema(migrations)) return {};
  return invalid(subject, " is from a newer berth (schema ", schema, ", and this one knows ", newest_schema(migrations),
                 "); it was left untouched: upgrade berth");
}

Result<Changes> migration_changes(const Snapshot& snapshot, const Migrations& migrations) {
  Changes all;
  for (auto& [prefix, records] : stores_in(snapshot.records)) {
    const RecordMap before = records;
    for (const Migration& migration : std::span(migrations).subspan(snapshot.schema - 1)) {
      for (const MigrationStep& step : migration) {
        const auto changes = step(as_list(records));
        if (!changes) return prefix.empty() ? changes.error() : changes.error().within("in ", prefix, '*');
        apply_changes(records, *changes);
      }
    }
    // Only the outcome is written, since a value may be in the clear between two steps.
    for (const auto& [name, value] : before) {
      if (!records.contains(name)) all.push_back({prefix + name.first, name.second, std::nullopt});
    }
    for (const auto& [name, value] : records) {
      if (!before.contains(name) || before.at(name) != value) all.push_back({prefix + name.first, name.second, value});
    }
  }
  return all;
}

Result<Changes> migrated_records(const Snapshot& snapshot, const Migrations& migrations) {
  RecordMap records;
  apply_changes(records, snapshot.records);
  apply_changes(records, BERTH_TRY(migration_changes(snapshot, migrations)));
  return as_list(records);
}

}  // namespace berth::store
