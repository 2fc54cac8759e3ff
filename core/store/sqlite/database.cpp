// SPDX-License-Identifier: Apache-2.0
#include "core/store/sqlite/database.hpp"

#include "core/model/record_kinds.hpp"
#include "core/store/sqlite/sqlite_store.hpp"
#include "support/files.hpp"

namespace berth::store {
namespace {

RecordFilter encrypting_copy(const StoreKey& key) {
  return [key](const Snapshot& old) -> Result<Changes> {
    if (old.schema > last_plain_schema) return old.records;
    if (key_id_in(old.records)) return invalid("it is the copy that an upgrade left; use --decrypt on it first");
    return encrypt_records(key, old.records);
  };
}

/// None if nothing is encrypted yet.
Result<std::optional<std::string>> key_id_of_database(const std::string& path) {
  const auto snapshot = dump_sqlite_store(path);
  if (!snapshot && snapshot.error().status == Status::not_found) return std::nullopt;
  if (!snapshot) return snapshot.error();
  return key_id_in(snapshot->records);
}

}  // namespace

Result<std::unique_ptr<Store>> open_database(const std::string& path, const KeyFile& key_file) {
  // Reading every record is needed only to tell a key that was never made from one that has gone.
  const StoreKey key =
      BERTH_TRY(key_file.key_for(exists(key_file.path()) ? std::nullopt : BERTH_TRY(key_id_of_database(path))));
  auto store = BERTH_TRY(open_sqlite_store(path, migrations_under(key), encrypting_copy(key)));
  // A node's first record, and a controller's.
  for (const std::string_view kind : {record_kinds::owner, record_kinds::epoch}) {
    const Rows first = BERTH_TRY(store->read(kind, {.limit = 1}));
    if (!first.empty()) BERTH_TRY(key_file.key_for(StoreKey::id_in(first.front().second)));
  }
  return make_encrypting_store(std::move(store), key);
}

Result<> check_database(const std::string& path, const KeyFile& key_file) {
  if (::access(key_file.path().c_str(), R_OK) == 0) BERTH_TRY(key_file.read());
  if (::access(path.c_str(), R_OK) != 0) return {};
  const auto id = BERTH_TRY(key_id_of_database(path));
  if (id) BERTH_TRY(key_file.key_for(id));
  return {};
}

Result<> encrypt_retired_database(const std::string& path, const StoreKey& key) {
  return exists(path) ? migrate_sqlite_store(path, migrations_under(key), encrypting_copy(key)) : Result<>();
}

Result<> decrypt_database_copy(const std::string& path, const KeyFile& key_file) {
  if (!exists(path)) return fail(Status::not_found, "there is no ", path);
  BERTH_TRY(check_sqlite_store(path));
  const auto decrypt = [&key_file](Snapshot copy) -> Result<Snapshot> {
    if (copy.schema > last_plain_schema) return invalid("the release that wrote it reads it as it is");
    const auto id = key_id_in(copy.records);
    if (id) copy.records = BERTH_TRY(decrypt_records(BERTH_TRY(key_file.key_for(id)), std::move(copy.records)));
    return copy;
  };
  return rewrite_sqlite_store(path, decrypt).within("cannot decrypt ", path);
}

}  // namespace berth::store
