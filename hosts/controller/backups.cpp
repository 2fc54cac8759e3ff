#include "core/cluster/backup.hpp"
#include "core/cluster/epoch.hpp"
#include "core/config/controller_file.hpp"
#include "core/model/identity.hpp"
#include "core/node/data_folder.hpp"
#include "core/store/election.hpp"
#include "core/store/sqlite_store.hpp"
#include "hosts/controller/commands.hpp"

namespace berth {
namespace {

Result<Snapshot> dump(const ControllerConfig& config) {
  Etcd etcd(config.etcd);
  return config.etcd.endpoints.empty() ? dump_sqlite_store(database_of(config)) : dump_etcd_store(etcd);
}

Result<> expect_empty(const ControllerConfig& config) {
  const auto snapshot = dump(config);
  if (!snapshot) return snapshot.error().status == Status::not_found ? Result<>() : snapshot.error();
  if (std::ranges::all_of(snapshot->records, [](const Change& it) { return it.kind == Epoch::kind; })) return {};
  return fail(Status::conflict, "the store is not empty, and was left untouched; ",
              config.etcd.endpoints.empty() ? "move " + database_of(config) + " away" : "choose another store.prefix");
}

/// As the leader, so that no controller can start on a store that is half restored.
Result<> fill_etcd(const ControllerConfig& config, const Changes& records) {
  Etcd etcd(config.etcd);
  std::promise<Tenure> elected;
  Election election(etcd, {"restoring " + new_id()},
                    {[&elected](Tenure tenure) { elected.set_value(std::move(tenure)); }, [](const std::string&) {},
                     [](const std::string&) {}});
  auto tenure = elected.get_future();
  if (tenure.wait_for(std::chrono::milliseconds(config.etcd.lease_ms) + Etcd::patience) != std::future_status::ready)
    return election.view().outage.value_or(
        fail(Status::conflict, "a controller is running on that store; stop them all first"));
  BERTH_TRY(expect_empty(config));
  BERTH_TRY(BERTH_TRY(open_etcd_store(etcd, tenure.get()))->commit(records));
  for (const char* suffix : {"-wal", "-shm", ""}) {
    if (exists(database_of(config) + suffix))
      BERTH_TRY(rename_file(database_of(config) + suffix, cat(database_of(config), ".old", suffix)));
  }
  return {};
}

}  // namespace

Result<> back_up(const std::string& path, const std::string& file) {
  const ControllerConfig config = BERTH_TRY(load_controller_config(path));
  const Snapshot snapshot = BERTH_TRY(dump(config));
  if (snapshot.records.empty()) return invalid("the store is empty, so there is nothing to back up");
  BERTH_TRY(write_backup(file, snapshot, config.data_dir));
  return write_all(STDOUT_FILENO,
                   cat("wrote ", snapshot.records.size(), " records to ", file, ", with the secrets and the key\n"));
}

Result<> restore(const std::string& path, const std::string& file) {
  const ControllerConfig config = BERTH_TRY(load_controller_config(path));
  const Fd lock = BERTH_TRY(lock_data_dir(config.data_dir, program_name));
  BERTH_TRY(expect_empty(config));
  const Restored restored = BERTH_TRY(unpack_backup(file, config.data_dir));
  BERTH_TRY(config.etcd.endpoints.empty() ? BERTH_TRY(open_sqlite_store(database_of(config)))->commit(restored.records)
                                          : fill_etcd(config, restored.records));
  const bool known = restored.key == BERTH_TRY(Identity::of_daemon(config.data_dir)).key() ||
                     contains(config.cluster.controllers, restored.key);
  return write_all(
      STDOUT_FILENO,
      cat("restored ", file, "; repeat any `berth token rm` or `berth revoke` since it was made\n",
          known ? ""
                : cat("its audit chain verifies once this key is under cluster.controllers: ", restored.key, '\n')));
}

}  // namespace berth
