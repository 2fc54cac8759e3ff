// A Store on SQLite.
#include "core/store/batching_store.hpp"
#include "core/store/sqlite.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

constexpr int schema_version = 1;
constexpr int application_id = 0x62727468;  // "brth"

// It is made under another name, so an empty or half-made file under the real one can only be damage.
Result<> create(const std::string& path) {
  const std::string draft = path + ".new";
  for (const char* suffix : {"", "-journal", "-wal", "-shm"}) BERTH_TRY(remove_tree(draft + suffix));
  BERTH_TRY(write_file(draft, ""));
  {
    Sqlite database = BERTH_TRY(Sqlite::open(draft, Sqlite::Access::create));
    for (const std::string& sql : Strings{
             "BEGIN", cat("PRAGMA application_id = ", application_id), cat("PRAGMA user_version = ", schema_version),
             "CREATE TABLE records (kind TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, "
             "PRIMARY KEY (kind, key)) WITHOUT ROWID",
             "COMMIT"}) {
      BERTH_TRY(database.run(sql));
    }
  }
  BERTH_TRY(rename_file(draft, path));
  return sync_folder(parent_of(path));
}

/// Returns the schema's version.
Result<int> examine(const std::string& path) {
  const auto access = exists(path + "-wal") ? Sqlite::Access::read : Sqlite::Access::frozen;
  Sqlite database = BERTH_TRY(Sqlite::open(path, access));
  if (BERTH_TRY(database.value("PRAGMA application_id")) != cat(application_id)) return invalid("it is not berth's");
  const int version = parse_integer<int>(BERTH_TRY(database.value("PRAGMA user_version"))).value_or(0);
  if (version > schema_version) return version;
  if (version < 1) return invalid("it has no schema version");
  if (const std::string verdict = BERTH_TRY(database.value("PRAGMA quick_check(1)")); verdict != "ok") {
    return invalid(join(words(verdict), " "));
  }
  BERTH_TRY(database.run("SELECT kind, key, value FROM records LIMIT 1"));
  return version;
}

class SqliteBacking : public Backing {
 public:
  explicit SqliteBacking(Sqlite database) : database_(std::move(database)) {}

  Result<> apply(const Changes& changes) override {
    auto outcome = try_apply(changes);
    if (!outcome) (void)database_.run("ROLLBACK");
    return outcome;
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
  Result<> try_apply(const Changes& changes) {
    BERTH_TRY(database_.run("BEGIN IMMEDIATE"));
    for (const auto& [kind, key, value] : changes) {
      BERTH_TRY(value ? database_.run("REPLACE INTO records VALUES (?, ?, ?)", {kind, key, *value})
                      : database_.run("DELETE FROM records WHERE kind = ? AND key = ?", {kind, key}));
    }
    BERTH_TRY(database_.run("COMMIT"));
    return {};
  }

  Sqlite database_;
};

}  // namespace

Result<> check_sqlite_store(const std::string& path) {
  if (!exists(path)) {
    if (!exists(path + "-wal")) return {};
    return invalid(path, " is missing but its -wal file is there; restore it, or remove that file to start empty");
  }
  const auto version = examine(path);
  if (!version && version.error().status != Status::invalid) return version.error().within("cannot read ", path);
  if (!version) {
    return invalid(path, " is damaged (", version.error().message,
                   "); it was left untouched: restore it from a backup, or move it away to start empty");
  }
  if (*version > schema_version) {
    return invalid(path, " is from a newer berth (schema ", *version, ", and this one knows ", schema_version,
                   "); it was left untouched: upgrade berth");
  }
  return {};
}

Result<std::unique_ptr<Store>> open_sqlite_store(const std::string& path) {
  BERTH_TRY(check_sqlite_store(path));
  if (!exists(path)) BERTH_TRY(create(path).within("cannot create ", path));
  Sqlite database = BERTH_TRY(Sqlite::open(path, Sqlite::Access::write).within(path));
  // A short log is soon overwritten in place, and syncing that needs no commit of the file system's journal.
  for (const char* sql :
       {"PRAGMA journal_mode = WAL", "PRAGMA synchronous = FULL", "PRAGMA wal_autocheckpoint = 128"}) {
    BERTH_TRY(database.run(sql).within(path));
  }
  return make_batching_store(std::make_unique<SqliteBacking>(std::move(database)));
}

Result<Changes> dump_sqlite_store(const std::string& path) {
  if (!exists(path)) return fail(Status::not_found, "there is no ", path);
  BERTH_TRY(check_sqlite_store(path));
  Sqlite database = BERTH_TRY(Sqlite::open(path, Sqlite::Access::read).within(path));
  auto rows = BERTH_TRY(database.run("SELECT kind, key, value FROM records ORDER BY kind, key").within(path));
  Changes records;
  for (Strings& row : rows) records.push_back({std::move(row[0]), std::move(row[1]), std::move(row[2])});
  return records;
}

}  // namespace berth
