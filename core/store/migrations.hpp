// SPDX-License-Identifier: Apache-2.0
// How the records of one schema become those of the next, wherever they rest: in SQLite, in etcd or in a backup.
#pragma once

#include "core/store/store.hpp"

namespace berth::store {

/// A pure function from every record of one store, in the order of kind and key, to the changes that it makes to them.
/// The store is a node's, a controller's or an agentless target's, whose kinds it sees without their prefix. It does
/// not see the audit log, which is signed and can be long.
using MigrationStep = std::function<Result<Changes>(const Changes& records)>;
/// Each step sees what those before it did.
using Migration = std::vector<MigrationStep>;
/// The first leads from schema 1 to 2.
using Migrations = std::vector<Migration>;

Migration to_schema_2();
const Migrations& released_migrations();

inline int newest_schema(const Migrations& migrations = released_migrations()) {
  return 1 + static_cast<int>(migrations.size());
}

/// Every record of a store, and of the stores inside it, at one moment.
struct Snapshot {
  int schema = 1;
  Changes records;
};

/// Refuses a schema that these migrations do not lead to. `subject` names what holds the records.
Result<> check_schema(int schema, std::string_view subject, const Migrations& migrations = released_migrations());
/// What one commit must change to bring the records to the newest schema. The schema has passed check_schema().
Result<Changes> migration_changes(const Snapshot& snapshot, const Migrations& migrations = released_migrations());
/// The records, once those changes are made.
Result<Changes> migrated_records(const Snapshot& snapshot, const Migrations& migrations = released_migrations());

}  // namespace berth::store
