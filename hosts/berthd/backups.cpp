// SPDX-License-Identifier: Apache-2.0
#include "hosts/berthd/backups.hpp"

#include "core/config/daemon/node_file.hpp"
#include "core/node/node.hpp"
#include "core/store/data_folder.hpp"
#include "core/store/sqlite/sqlite_store.hpp"
#include "hosts/daemon/restoring.hpp"

namespace berth {
namespace {

/// Controllers know a node by its key, and the package has made a new one by the time of a restore.
Result<> take_identity(const trust::Identity& identity, const std::string& data_dir) {
  if (const std::string file = trust::Identity::file_in(data_dir); exists(file)) {
    const trust::Identity own = BERTH_TRY(trust::Identity::of_daemon(data_dir));
    if (own.key() != identity.key()) BERTH_TRY(rename_file(file, cat(file, '.', own.id())));
  }
  return identity.keep_in(data_dir);
}

}  // namespace

Result<> back_up_node(const std::string& path, const engine::BackupRequest& request) {
  const NodeConfig config = BERTH_TRY(config::load_node_config(path));
  const store::Snapshot snapshot = BERTH_TRY(store::dump_sqlite_store(node::database_in(config.data_dir)));
  return write_all(STDOUT_FILENO, BERTH_TRY(engine::write_backup(request, engine::DaemonKind::node, snapshot, config)));
}

Result<> restore_node(const std::string& path, const engine::BackupRequest& request) {
  using namespace record_kinds;
  const NodeConfig config = BERTH_TRY(config::load_node_config(path));
  if (::geteuid() != 0) return invalid("a restore unpacks images, so run it as root");
  const std::string database = node::database_in(config.data_dir);
  const Fd lock = BERTH_TRY(store::lock_data_dir(config.data_dir, "berthd"));
  BERTH_TRY(expect_unused(database, {owner, ready_backend, known_volumes, mesh_key, revocation, token_states}));
  const engine::Restored restored = BERTH_TRY(engine::unpack_backup(request, engine::DaemonKind::node, config));
  BERTH_TRY(take_identity(restored.maker, config.data_dir));
  BERTH_TRY(fill_database(database, config, restored.records));
  return write_all(STDOUT_FILENO, cat("restored ", request.file, " as node ", restored.maker.id(),
                                      "; it holds no volume's data\n", report_tokens(restored, config, true)));
}

}  // namespace berth
