// A Store on SQLite.
#pragma once

#include "core/store/migrations.hpp"

namespace berth::store {

/// Makes the database if there is none. One that is damaged, foreign or from a newer version is refused, untouched. An
/// older one is copied to PATH.vN, and then migrated in one transaction.
Result<std::unique_ptr<Store>> open_sqlite_store(const std::string& path,
                                                 const Migrations& migrations = released_migrations());
/// The same checks, changing nothing.
Result<> check_sqlite_store(const std::string& path, const Migrations& migrations = released_migrations());
/// It migrates nothing, and is safe beside a daemon that has the database open.
Result<Snapshot> dump_sqlite_store(const std::string& path);

}  // namespace berth::store
