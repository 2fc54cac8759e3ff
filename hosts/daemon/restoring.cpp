// SPDX-License-Identifier: Apache-2.0
#include "hosts/daemon/restoring.hpp"

#include "core/store/sqlite/database.hpp"
#include "core/store/sqlite/sqlite_store.hpp"
#include "core/trust/standing.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {

Result<> expect_unused(const std::string& database, std::initializer_list<std::string_view> kinds) {
  const auto snapshot = store::dump_sqlite_store(database);
  if (!snapshot) return snapshot.error().status == Status::not_found ? Result<>() : snapshot.error();
  if (std::ranges::all_of(snapshot->records, [kinds](const store::Change& it) { return contains(kinds, it.kind); }))
    return {};
  return fail(Status::conflict, "the store is not empty, and was left untouched; move ", database, "* away");
}

Result<> fill_database(const std::string& database, const DaemonConfig& config, const store::Changes& records) {
  for (const char* suffix : {"-wal", "-shm", ""}) BERTH_TRY(remove_tree(database + suffix));
  const auto store = BERTH_TRY(store::open_database(database, store::KeyFile(config)));
  BERTH_TRY(store->commit(records));
  return store->close();
}

std::string report_tokens(const engine::Restored& restored, const DaemonConfig& config, bool by_file) {
  const std::string text = by_file ? read_file(trust::standing_file_in(config.data_dir)).value_or("") : "";
  const trust::Standing known = parse_as<trust::Standing>(text).value_or({});
  Strings ids = restored.suspended_tokens;
  std::erase_if(ids, [&known](const std::string& id) {
    return contains(known.valid_tokens, id) || contains(known.removed_tokens, id);
  });
  if (ids.empty()) return {};
  const bool has_nodes = std::ranges::count(restored.records, record_kinds::node, &store::Change::kind) > 0;
  return cat("these tokens may have been removed since the backup, so they are suspended",
             has_nodes ? " until the nodes confirm them: " : "; make new ones, or restore with --keep-tokens: ",
             join(ids), '\n');
}

}  // namespace berth
