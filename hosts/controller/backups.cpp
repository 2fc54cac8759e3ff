#include "core/config/daemon/controller_file.hpp"
#include "core/controller/ha/backup.hpp"
#include "core/controller/ha/epoch.hpp"
#include "core/model/syntax/names.hpp"
#include "core/store/data_folder.hpp"
#include "core/store/etcd/election.hpp"
#include "core/store/sqlite/database.hpp"
#include "core/store/sqlite/sqlite_store.hpp"
#include "hosts/controller/commands.hpp"

namespace berth {
namespace {

Result<store::Snapshot> dump(const ControllerConfig& config) {
  store::Etcd etcd(config.etcd);
  return config.etcd.endpoints.empty() ? store::dump_sqlite_store(database_of(config)) : store::dump_etcd_store(etcd);
}

Result<> expect_empty(const ControllerConfig& config) {
  const auto snapshot = dump(config);
  if (!snapshot) return snapshot.error().status == Status::not_found ? Result<>() : snapshot.error();
  if (std::ranges::all_of(snapshot->records,
                          [](const store::Change& it) { return it.kind == controller::Epoch::kind; }))
    return {};
  return fail(Status::conflict, "the store is not empty, and was left untouched; ",
              config.etcd.endpoints.empty() ? "move " + database_of(config) + " away" : "choose another store.prefix");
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
  BERTH_TRY(BERTH_TRY(store::open_etcd_store(etcd, leader_lease.get()))->commit(records));
  for (const char* suffix : {"-wal", "-shm", ""}) {
    if (exists(database_of(config) + suffix))
      BERTH_TRY(rename_file(database_of(config) + suffix, cat(database_of(config), ".old", suffix)));
  }
  return {};
}

}  // namespace

Result<> encrypt_left_database(const ControllerConfig& config) {
  const std::string path = database_of(config) + ".old";
  if (!exists(path)) return {};
  return store::encrypt_retired_database(path, BERTH_TRY(store::KeyFile(config).key_for(std::nullopt)));
}

Result<> back_up(const std::string& path, const std::string& file) {
  const ControllerConfig config = BERTH_TRY(config::load_controller_config(path));
  const store::Snapshot snapshot = BERTH_TRY(dump(config));
  if (snapshot.records.empty()) return invalid("the store is empty, so there is nothing to back up");
  BERTH_TRY(controller::write_backup(file, snapshot, config.data_dir));
  return write_all(STDOUT_FILENO,
                   cat("wrote ", snapshot.records.size(), " records to ", file, ", with the secrets and the key\n"));
}

Result<> restore(const std::string& path, const std::string& file) {
  const ControllerConfig config = BERTH_TRY(config::load_controller_config(path));
  const Fd lock = BERTH_TRY(store::lock_data_dir(config.data_dir, program_name));
  BERTH_TRY(expect_empty(config));
  const controller::Restored restored = BERTH_TRY(controller::unpack_backup(file, config.data_dir));
  BERTH_TRY(config.etcd.endpoints.empty()
                ? BERTH_TRY(store::open_sqlite_store(database_of(config)))->commit(restored.records)
                : fill_etcd(config, restored.records));
  const bool known = restored.key == BERTH_TRY(trust::Identity::of_daemon(config.data_dir)).key() ||
                     contains(config.cluster.controllers, restored.key);
  return write_all(
      STDOUT_FILENO,
      cat("restored ", file, "; repeat any `berth token rm` or `berth revoke` since it was made\n",
          known ? "" : cat("the audit log verifies once this key is under cluster.controllers: ", restored.key, '\n')));
}

}  // namespace berth
