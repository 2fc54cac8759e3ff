#include "core/store/sqlite/sqlite_store.hpp"

#include "core/store/disk.hpp"
#include "core/store/sqlite/sqlite.hpp"
#include "internal/failpoint.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::store {
namespace {

constexpr int application_id = 0x62727468;  // "brth"

// It is made under another name, so an empty or half-made file under the real one can only be damage.
Result<> create(const std::string& path, int schema_version) {
  const std::string temporary = path + ".new";
  for (const char* suffix : {"", "-journal", "-wal", "-shm"}) BERTH_TRY(remove_tree(temporary + suffix));
  BERTH_TRY(write_file(temporary, ""));
  {
    Sqlite database = BERTH_TRY(Sqlite::open(temporary, Sqlite::Access::create));
    for (const std::string& sql : Strings{
             "BEGIN", cat("PRAGMA application_id = ", application_id), cat("PRAGMA user_version = ", schema_version),
             "CREATE TABLE records (kind TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, "
             "PRIMARY KEY (kind, key)) WITHOUT ROWID",
             "COMMIT"}) {
      BERTH_TRY(database.run(sql));
    }
  }
  BERTH_TRY(rename_file(temporary, path));
  return sync_folder(parent_of(path));
}

Result<int> schema_of(Sqlite& database) {
  return parse_integer<int>(BERTH_TRY(database.value("PRAGMA user_version"))).value_or(0);
}

/// Returns the schema's version.
Result<int> examine(const std::string& path, int schema_version) {
  const auto access = exists(path + "-wal") ? Sqlite::Access::read : Sqlite::Access::frozen;
  Sqlite database = BERTH_TRY(Sqlite::open(path, access));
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

/// Inside a transaction.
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

Result<> copy_database(Sqlite& database, const std::string& path) {
  const std::string temporary = path + ".new";
  const Fd file = BERTH_TRY(open_file(temporary, O_WRONLY | O_CREAT | O_TRUNC));
  const auto copied = database.run("VACUUM INTO ?", {temporary});
  const auto kept = !copied                    ? copied.error()
                    : ::fsync(file.get()) == 0 ? rename_file(temporary, path)
                                               : cannot("sync the copy");
  ::unlink(temporary.c_str());
  return kept ? sync_folder(parent_of(path)) : kept;
}

Result<> migrate(Sqlite& database, const std::string& path, const Migrations& migrations) {
  const int version = BERTH_TRY(schema_of(database));
  if (version == newest_schema(migrations)) return {};
  BERTH_TRY(copy_database(database, cat(path, ".v", version)).within("cannot copy it first"));
  return in_transaction(database, [&]() -> Result<> {
    BERTH_TRY(write_records(database, BERTH_TRY(migration_changes(BERTH_TRY(snapshot_of(database)), migrations))));
    BERTH_TRY(database.run(cat("PRAGMA user_version = ", newest_schema(migrations))));
    return {};
  });
}

Result<Sqlite> open_for_writing(const std::string& path, const Migrations& migrations) {
  BERTH_TRY(check_sqlite_store(path, migrations));
  if (!exists(path)) BERTH_TRY(create(path, newest_schema(migrations)).within("cannot create ", path));
  Sqlite database = BERTH_TRY(Sqlite::open(path, Sqlite::Access::write).within(path));
  // A short log is soon overwritten in place, and syncing that needs no commit of the file system's journal.
  for (const char* sql : {"PRAGMA journal_mode = WAL",
                          failpoint("unsynced_commit") ? "PRAGMA synchronous = OFF" : "PRAGMA synchronous = FULL",
                          "PRAGMA wal_autocheckpoint = 128"}) {
    BERTH_TRY(database.run(sql).within(path));
  }
  BERTH_TRY(schema_of(database).within(path));  // The first read makes the log's index, which takes room.
  return database;
}

class SqliteBacking : public Backing {
 public:
  SqliteBacking(Sqlite database, DiskReserve reserve) : database_(std::move(database)), reserve_(std::move(reserve)) {
    reserve_.refill();
  }

  Result<> apply(const Changes& changes) override {
    reserve_.refill();
    bool again = false;
    return reserve_.spend_on([&] {
      // Once the log has been copied back, its blocks can be used again.
      if (std::exchange(again, true)) (void)database_.run("PRAGMA wal_checkpoint");
      return in_transaction(database_, [&] { return write_records(database_, changes); });
    });
  }

  Result<Rows> fetch(std::string_view kind, const Range& range) override {
    const std::string sql = cat("SELECT key, value FROM records WHERE kind = ? AND key >= ? ORDER BY key",
                                range.backwards ? " DESC" : "", " LIMIT CAST(? AS INTEGER)");
    auto rows = BERTH_TRY(database_.run(sql, {kind, range.from, cat(range.limit)}));
    Rows records;
    for (Strings& row : rows) records.emplace_back(std::move(row[0]), std::move(row[1]));
    return records;
  }

 private:
  Sqlite database_;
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

Result<std::unique_ptr<Store>> open_sqlite_store(const std::string& path, const Migrations& migrations) {
  DiskReserve reserve(path + ".reserve");
  Sqlite database = BERTH_TRY(reserve.spend_on([&] { return open_for_writing(path, migrations); }));
  BERTH_TRY(migrate(database, path, migrations).within("cannot migrate ", path, ", which is as it was"));
  return make_batching_store(std::make_unique<SqliteBacking>(std::move(database), std::move(reserve)));
}

Result<Snapshot> dump_sqlite_store(const std::string& path) {
  if (!exists(path)) return fail(Status::not_found, "there is no ", path);
  BERTH_TRY(check_sqlite_store(path));
  Sqlite database = BERTH_TRY(Sqlite::open(path, Sqlite::Access::read).within(path));
  BERTH_TRY(database.run("BEGIN").within(path));
  return snapshot_of(database).within(path);
}

}  // namespace berth::store
