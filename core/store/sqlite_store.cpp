// A Store on SQLite. Writes that wait at the same time share one commit.
#include <condition_variable>
#include <mutex>
#include <thread>

#include "core/store/sqlite.hpp"
#include "core/store/store.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

constexpr int schema_version = 1;
constexpr int application_id = 0x62727468;  // "brth"
constexpr std::chrono::milliseconds lazy_delay{250};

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

class SqliteStore : public Store {
 public:
  explicit SqliteStore(Sqlite database) : database_(std::move(database)), writer_([this] { serve(); }) {}

  ~SqliteStore() override {
    {
      const std::lock_guard lock(mutex_);
      closing_ = true;
    }
    wake_.notify_one();
    writer_.join();
  }

  void write(Changes changes, Done done) override { enqueue({std::move(changes), std::move(done)}); }
  void write_lazily(Changes changes) override { enqueue({std::move(changes), nullptr}); }

  Result<Rows> read(std::string_view kind, const Range& range) override {
    (void)commit({});  // If the disk is full, what is there can still be read.
    const std::lock_guard lock(database_mutex_);
    const std::string sql = cat("SELECT key, value FROM records WHERE kind = ? AND key >= ? ORDER BY key",
                                range.backwards ? " DESC" : "", " LIMIT CAST(? AS INTEGER)");
    auto rows = BERTH_TRY(database_.run(sql, {kind, range.from, cat(range.limit)}));
    Rows records;
    for (Strings& row : rows) records.emplace_back(std::move(row[0]), std::move(row[1]));
    return records;
  }

 private:
  struct Write {
    Changes changes;
    Done done;
  };

  void enqueue(Write write) {
    {
      const std::lock_guard lock(mutex_);
      urgent_ = urgent_ || write.done != nullptr;
      waiting_.push_back(std::move(write));
    }
    wake_.notify_one();
  }

  void serve() {
    std::unique_lock lock(mutex_);
    for (bool last = false; !last;) {
      wake_.wait(lock, [this] { return closing_ || !waiting_.empty(); });
      wake_.wait_for(lock, lazy_delay, [this] { return closing_ || urgent_; });
      last = closing_;
      urgent_ = false;
      std::vector<Write> batch = std::exchange(waiting_, {});
      lock.unlock();
      const Result<> outcome = transact(batch).within("cannot write the state");
      for (const Write& write : batch) {
        if (write.done) write.done(outcome);
      }
      lock.lock();
      if (outcome) continue;
      // Nobody hears that a lazy write failed, so it is kept for the next attempt.
      std::erase_if(batch, [](const Write& write) { return write.done != nullptr; });
      waiting_.insert(waiting_.begin(), batch.begin(), batch.end());
    }
  }

  Result<> transact(const std::vector<Write>& batch) {
    const std::lock_guard lock(database_mutex_);
    auto outcome = apply(batch);
    if (!outcome) (void)database_.run("ROLLBACK");
    return outcome;
  }

  Result<> apply(const std::vector<Write>& batch) {
    BERTH_TRY(database_.run("BEGIN IMMEDIATE"));
    for (const Write& write : batch) {
      for (const auto& [kind, key, value] : write.changes) {
        BERTH_TRY(value ? database_.run("REPLACE INTO records VALUES (?, ?, ?)", {kind, key, *value})
                        : database_.run("DELETE FROM records WHERE kind = ? AND key = ?", {kind, key}));
      }
    }
    BERTH_TRY(database_.run("COMMIT"));
    return {};
  }

  std::mutex database_mutex_;
  Sqlite database_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Write> waiting_;
  bool urgent_ = false;
  bool closing_ = false;
  std::thread writer_;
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
  return std::make_unique<SqliteStore>(std::move(database));
}

}  // namespace berth
