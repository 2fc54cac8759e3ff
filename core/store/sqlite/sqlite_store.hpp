// SPDX-License-Identifier: Apache-2.0
// A Store on SQLite.
#pragma once

#include "core/store/migrations.hpp"

namespace berth::store {

/// Gives the records that the copy of an older database is to hold.
using RecordFilter = std::function<Result<Changes>(const Snapshot&)>;

/// Makes the database if there is none, and migrates an older one. One that is damaged, foreign or from a newer version
/// is refused, untouched.
Result<std::unique_ptr<Store>> open_sqlite_store(const std::string& path,
                                                 const Migrations& migrations = released_migrations(),
                                                 const RecordFilter& for_copy = nullptr);
/// Copies an older database to PATH.vN, and then migrates it, whole or not at all.
Result<> migrate_sqlite_store(const std::string& path, const Migrations& migrations, const RecordFilter& for_copy);
/// Replaces a database that nobody has open, whole or not at all, leaving no trace of the old records in it.
Result<> rewrite_sqlite_store(const std::string& path, const std::function<Result<Snapshot>(Snapshot)>& rewrite);
/// The checks of open_sqlite_store(), changing nothing.
Result<> check_sqlite_store(const std::string& path, const Migrations& migrations = released_migrations());
/// It migrates nothing, and is safe beside another process that has the database open.
Result<Snapshot> dump_sqlite_store(const std::string& path);

}  // namespace berth::store
