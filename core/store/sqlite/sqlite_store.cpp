// SPDX-License-Identifier: Apache-2.0
#include "core/store/sqlite/sqlite_store.hpp"

#include <sys/statfs.h>

#include "core/store/disk.hpp"
#include "core/store/sqlite/live_copy.hpp"
#include "core/store/sqlite/sqlite.hpp"
#include "internal/failpoint.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::store {
namespace {

constexpr int application_id = 0x62727468;  // "brth"

Result<int> schema_of(Sqlite& database) {
  return parse_integer<int>(BERTH_TRY(database.value("PRAGMA user_version"))).value_or(0);
}

/// Without an index file, a daemon that is running has the database to itself.
Result<Sqlite> open_for_reading(const std::string& path) {
  return exists(path + "-shm") ? Sqlite::open(path, Sqlite::Access::read) : open_live_copy(path);
}

/// Likewise, but not proof against a daemon that starts meanwhile.
Result<Sqlite> open_for_looking(const std::string& path) {
  return exists(path + "-wal") ? open_for_reading(path) : Sqlite::open(path, Sqlite::Access::frozen);
}

/// Returns the schema's version.
Result<int> examine(const std::string& path, int schema_version) {
  Sqlite database = BERTH_TRY(open_for_looking(path));
  if (BERTH_TRY(database.value("PRAGMA application_id")) != cat(application_id))
    return invalid("the database is not berth's");
  const int version = BERTH_TRY(schema_of(database));
  if (version > schema_version) return version;
  if (version < 1) return invalid("the database has no schema version");
  if (const std::string verdict = BERTH_TRY(database.value("PRAGMA quick_check(1)")); verdict != "ok")
    return invalid(join(words(verdict), " "));
  BERTH_TRY(database.run("SELECT kind, key, value FROM records LIMIT 1"));
  return version;
}

/// Inside a transaction, unless nobody else writes.
Result<Snapshot> snapshot_of(Sqlite& database) {
  Snapshot snapshot{.schema = BERTH_TRY(schema_of(database))};
  auto rows = BERTH_TRY(database.run("SELECT kind, key, value FROM records ORDER BY kind, key"));
  for (Strings& row : rows) snapshot.records.push_back({std::move(row[0]), std::move(row[1]), std::move(row[2])});
  return snapshot;
}

Result<> write_records(Sqlite& database, const Changes& changes) {
  for (const auto& [kind, key, value] : changes) {
    BERTH_TRY(value ? database.run("REPLACE INTO records VALUES (?, ?, ?)", {kind, key, *value})
                    : database.run("DELETE FROM records WHERE kind = ? AND key = ?", {kind, key}));
  }
  return {};
}

Result<> in_transaction(Sqlite& database, const std::function<Result<>()>& work) {
  BERTH_TRY(database.run("BEGIN IMMEDIATE"));
  auto outcome = work();
  if (const auto committed = outcome ? database.run("COMMIT") : outcome.error(); !committed)
    outcome = committed.error();
  if (!outcome) (void)database.run("ROLLBACK");
  return outcome;
}

Result<> fill_database(const std::string& path, const Snapshot& snapshot) {
  BERTH_TRY(write_file(path, ""));
  Sqlite database = BERTH_TRY(Sqlite::open(path, Sqlite::Access::create));
  return in_transaction(database, [&]() -> Result<> {
    BERTH_TRY(database.run(cat("PRAGMA application_id = ", application_id)));
    BERTH_TRY(database.run(cat("PRAGMA user_version = ", snapshot.schema)));
    BERTH_TRY(
        database.run("CREATE TABLE records (kind TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, "
                     "PRIMARY KEY (kind, key)) WITHOUT ROWID"));
    return write_records(database, snapshot.records);
  });
}

// It is made under another name, so an empty or half-made file under the real one can only be damage.
Result<> create(const std::string& path, const Snapshot& snapshot) {
  const std::string temporary = path + ".new";
  for (const char* suffix : {"", "-journal", "-wal", "-shm"}) BERTH_TRY(remove_tree(temporary + suffix));
  auto made = fill_database(temporary, snapshot);
  if (made) made = rename_file(temporary, path);
  ::unlink(temporary.c_str());
  return made ? sync_folder(parent_of(path)) : made;
}

Result<> set_journal_mode(Sqlite& database, const std::string& mode) {
  const std::string taken = BERTH_TRY(database.value("PRAGMA journal_mode = " + mode));
  return taken == mode ? Result<>() : fail(Status::failed, "SQLite cannot use the journal mode ", mode, " here");
}

/// There even a write over old data needs new blocks.
bool copies_on_write(const std::string& path) {
  constexpr std::array<uint32_t, 3> btrfs_zfs_bcachefs{0x9123683E, 0x2FC12FC1, 0xCA451A4E};
  struct statfs disk {};
  return ::statfs(path.c_str(), &disk) == 0 && contains(btrfs_zfs_bcachefs, static_cast<uint32_t>(disk.f_type));
}

Result<Sqlite> open_for_writing(const std::string& path) {
  Sqlite database = BERTH_TRY(Sqlite::open(path, Sqlite::Access::write));
  // The log's index is usually a mapped file, and a write to a mapping that finds no block is a SIGBUS. A connection
  // that has the database to itself keeps the index on the heap.
  const bool alone = copies_on_write(path);
  if (alone) BERTH_TRY(database.run("PRAGMA locking_mode = EXCLUSIVE"));
  BERTH_TRY(set_journal_mode(database, "wal"));
  // A short log is soon overwritten in place, and syncing that needs no commit of the file system's journal.
  for (const char* sql : {failpoint("unsynced_commit") ? "PRAGMA synchronous = OFF" : "PRAGMA synchronous = FULL",
                          "PRAGMA wal_autocheckpoint = 128", "PRAGMA journal_size_limit = 1048576"}) {
    BERTH_TRY(database.run(sql));
  }
  // No reader holds a write up. Another program's write might for long, and the daemon's loop would wait with it.
  BERTH_TRY(database.run("PRAGMA busy_timeout = 200"));
  BERTH_TRY(schema_of(database));  // The first read makes the log's index, which takes room.
  if (alone) ::unlink((path + "-shm").c_str());
  return database;
}

class SqliteBacking : public Backing {
 public:
  SqliteBacking(Sqlite database, DiskReserve reserve) : database_(std::move(database)), reserve_(std::move(reserve)) {
    reserve_.refill();
  }

  Result<> apply(const Changes& changes) override {
    if (!database_) return closed();
    reserve_.refill();
    bool again = false;
    return reserve_.spend_on([&] {
      // Once the log has been copied back, its blocks can be used again.
      if (std::exchange(again, true)) (void)database_->run("PRAGMA wal_checkpoint");
      return in_transaction(*database_, [&] { return write_records(*database_, changes); });
    });
  }

  Result<Rows> fetch(std::string_view kind, const Range& range) override {
    if (!database_) return closed();
    const std::string sql = cat("SELECT key, value FROM records WHERE kind = ? AND key >= ? ORDER BY key",
                                range.backwards ? " DESC" : "", " LIMIT CAST(? AS INTEGER)");
    auto rows = BERTH_TRY(database_->run(sql, {kind, range.from, cat(range.limit)}));
    Rows records;
    for (Strings& row : rows) records.emplace_back(std::move(row[0]), std::move(row[1]));
    return records;
  }

  // The last connection to close also removes the log, so that it cannot be played into another copy of the database.
  Result<> close() override {
    if (!database_) return {};
    const auto busy = reserve_.spend_on([this] { return database_->value("PRAGMA wal_checkpoint(TRUNCATE)"); });
    database_.reset();
    if (busy && *busy == "0") return {};
    return fail(Status::failed, "a copy of the database needs its -wal file too, since that could not be emptied: ",
                busy ? "another program is reading it" : busy.error().message);
  }

 private:
  static Error closed() { return fail(Status::unavailable, "the daemon is stopping"); }

  std::optional<Sqlite> database_;
  DiskReserve reserve_;
};

}  // namespace

Result<> check_sqlite_store(const std::string& path, const Migrations& migrations) {
  if (!exists(path)) {
    if (!exists(path + "-wal")) return {};
    return invalid(path, " is missing but its -wal file is there; restore it, or remove that file to start empty");
  }
  const auto version = examine(path, newest_schema(migrations));
  if (!version && version.error().status != Status::invalid) return version.error().within("cannot read ", path);
  if (!version) {
    return invalid(path, " is damaged (", version.error().message,
                   "); it was left untouched: restore it from a backup, or move it away to start empty");
  }
  return check_schema(*version, path, migrations);
}

// A new file has nothing of the old records in its free pages, nor in a log.
Result<> rewrite_sqlite_store(const std::string& path, const std::function<Result<Snapshot>(Snapshot)>& rewrite) {
  Snapshot next;
  {
    Sqlite database = BERTH_TRY(Sqlite::open(path, Sqlite::Access::write));
    next = BERTH_TRY(rewrite(BERTH_TRY(snapshot_of(database))));
    // The old log must not be found beside the new file. This removes it, and fails if anyone else has it open.
    BERTH_TRY(set_journal_mode(database, "delete"));
  }
  return create(path, next);
}

Result<> migrate_sqlite_store(const std::string& path, const Migrations& migrations, const RecordFilter& for_copy) {
  {
    Sqlite database = BERTH_TRY(open_for_looking(path).within(path));
    if (BERTH_TRY(schema_of(database).within(path)) >= newest_schema(migrations)) return {};
  }
  const auto migrate = [&](const Snapshot& old) -> Result<Snapshot> {
    Changes records = for_copy ? BERTH_TRY(for_copy(old)) : old.records;
    BERTH_TRY(create(cat(path, ".v", old.schema), {old.schema, std::move(records)}).within("cannot copy it first"));
    records = BERTH_TRY(migrated_records(old, migrations));
    return Snapshot{newest_schema(migrations), std::move(records)};
  };
  return rewrite_sqlite_store(path, migrate).within("cannot migrate ", path, ", which is as it was");
}

Result<std::unique_ptr<Store>> open_sqlite_store(const std::string& path, const Migrations& migrations,
                                                 const RecordFilter& for_copy) {
  DiskReserve reserve(path + ".reserve");
  BERTH_TRY(reserve.spend_on([&]() -> Result<> {
    BERTH_TRY(check_sqlite_store(path, migrations));
    return exists(path) ? Result<>() : create(path, {newest_schema(migrations)}).within("cannot create ", path);
  }));
  BERTH_TRY(migrate_sqlite_store(path, migrations, for_copy));
  Sqlite database = BERTH_TRY(reserve.spend_on([&] { return open_for_writing(path).within(path); }));
  return make_batching_store(std::make_unique<SqliteBacking>(std::move(database), std::move(reserve)));
}

Result<Snapshot> dump_sqlite_store(const std::string& path) {
  BERTH_TRY(check_sqlite_store(path));
  if (!exists(path)) return fail(Status::not_found, "there is no ", path);
  Sqlite database = BERTH_TRY(open_for_reading(path).within(path));
  BERTH_TRY(database.run("BEGIN").within(path));
  return snapshot_of(database).within(path);
}

}  // namespace berth::store
