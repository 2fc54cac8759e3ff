// SPDX-License-Identifier: Apache-2.0
#include "core/config/daemon/controller_file.hpp"
#include "core/controller/ha/epoch.hpp"
#include "core/model/syntax/names.hpp"
#include "core/store/data_folder.hpp"
#include "core/store/etcd/election.hpp"
#include "core/store/sqlite/database.hpp"
#include "core/store/sqlite/sqlite_store.hpp"
#include "hosts/controller/commands.hpp"
#include "hosts/daemon/restoring.hpp"

namespace berth {
namespace {

Result<store::Snapshot> dump(const ControllerConfig& config) {
  store::Etcd etcd(config.etcd);
  return config.etcd.endpoints.empty() ? store::dump_sqlite_store(database_of(config)) : store::dump_etcd_store(etcd);
}

Result<> expect_empty(const ControllerConfig& config) {
  using namespace record_kinds;
  if (config.etcd.endpoints.empty()) return expect_unused(database_of(config), {epoch, revocation, token_states});
  const store::Snapshot snapshot = BERTH_TRY(dump(config));
  if (std::ranges::all_of(snapshot.records, [](const store::Change& it) { return it.kind == epoch; })) return {};
  return fail(Status::conflict, "the store is not empty, and was left untouched; choose another store.prefix");
}

/// As the leader, so that no controller can start on a store that is half restored.
Result<> fill_etcd(const ControllerConfig& config, const store::Changes& records) {
  store::Etcd etcd(config.etcd);
  std::promise<store::LeaderLease> elected;
  store::Election election(etcd, {"restoring " + new_id()},
                           {[&elected](store::LeaderLease leader_lease) { elected.set_value(std::move(leader_lease)); },
                            [](const std::string&) {}, [](const std::string&) {}});
  auto leader_lease = elected.get_future();
  if (leader_lease.wait_for(std::chrono::milliseconds(config.etcd.lease_ms) + store::Etcd::timeout) !=
      std::future_status::ready)
    return election.view().outage.value_or(
        fail(Status::conflict, "a controller is running on that store; stop them all first"));
  BERTH_TRY(expect_empty(config));
  const store::StoreKey key = BERTH_TRY(store::KeyFile(config).key_for(std::nullopt));
  auto plain = BERTH_TRY(store::open_etcd_store(etcd, leader_lease.get(), store::migrations_under(key)));
  BERTH_TRY(store::make_encrypting_store(std::move(plain), key)->commit(records));
  for (const char* suffix : {"-wal", "-shm", ""}) {
    if (exists(database_of(config) + suffix))
      BERTH_TRY(rename_file(database_of(config) + suffix, cat(database_of(config), ".old", suffix)));
  }
  return encrypt_left_database(config);
}

}  // namespace

Result<> encrypt_left_database(const ControllerConfig& config) {
  const std::string path = database_of(config) + ".old";
  if (!exists(path)) return {};
  return store::encrypt_retired_database(path, BERTH_TRY(store::KeyFile(config).key_for(std::nullopt)));
}

Result<> back_up(const std::string& path, const engine::BackupRequest& request) {
  const ControllerConfig config = BERTH_TRY(config::load_controller_config(path));
  const store::Snapshot snapshot = BERTH_TRY(dump(config));
  return write_all(STDOUT_FILENO,
                   BERTH_TRY(engine::write_backup(request, engine::DaemonKind::controller, snapshot, config)));
}

Result<> restore(const std::string& path, const engine::BackupRequest& request) {
  const ControllerConfig config = BERTH_TRY(config::load_controller_config(path));
  const bool on_sqlite = config.etcd.endpoints.empty();
  const Fd lock = BERTH_TRY(store::lock_data_dir(config.data_dir, program_name));
  BERTH_TRY(expect_empty(config));
  engine::Restored restored = BERTH_TRY(engine::unpack_backup(request, engine::DaemonKind::controller, config));
  restored.records.push_back(controller::epoch_after_restore(restored.records));
  BERTH_TRY(restored.maker.keep_in(config.data_dir));
  BERTH_TRY(on_sqlite ? fill_database(database_of(config), config, restored.records)
                      : fill_etcd(config, restored.records));
  const std::string& key = restored.maker.key();
  const bool known =
      key == BERTH_TRY(trust::Identity::of_daemon(config.data_dir)).key() || contains(config.cluster.controllers, key);
  return write_all(
      STDOUT_FILENO,
      cat("restored ", request.file, '\n', report_tokens(restored, config, on_sqlite),
          known ? "" : cat("the audit log verifies once this key is under cluster.controllers: ", key, '\n')));
}

}  // namespace berth
