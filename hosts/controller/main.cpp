// SPDX-License-Identifier: Apache-2.0
#include "core/base/log.hpp"
#include "core/config/daemon/controller_file.hpp"
#include "core/store/etcd/etcd_store.hpp"
#include "core/store/etcd/upkeep.hpp"
#include "core/store/sqlite/database.hpp"
#include "hosts/controller/commands.hpp"
#include "support/dial.hpp"

namespace berth {
namespace {

Result<DaemonConfig> load(const std::string& path) {
  return DaemonConfig(BERTH_TRY(config::load_controller_config(path)));
}

Result<> check(const std::string& path, const node::NodeProcess& process) {
  const ControllerConfig config = BERTH_TRY(config::load_controller_config(path));
  if (config.listen) BERTH_TRY(make_tls_acceptor(config.tls_certificate, config.tls_key));
  if (store::Etcd etcd(config.etcd); !config.etcd.endpoints.empty()) {
    BERTH_TRY(store::check_etcd(etcd));
    const auto id = BERTH_TRY(store::key_id_of_etcd_store(etcd));
    // One with standbys can get the key from them.
    if (id && (!config.cluster.listen || !config.store_key_file.empty())) BERTH_TRY(store::KeyFile(config).key_for(id));
  } else {
    BERTH_TRY(store::check_database(database_of(config), store::KeyFile(config)));
  }
  log::set_level(LogLevel::error);
  std::string verdict = path + " is valid.\n";
  for (const AgentlessConfig& target : config.agentless) {
    NodeConfig embedded;
    embedded.data_dir = config.data_dir;
    embedded.compute = target.compute;
    const auto backends = BERTH_TRY(node::check_node(embedded, process).within("agentless target ", target.id));
    for (const BackendStatus& backend : backends) {
      if (backend.loaded())
        verdict +=
            cat(target.id, " is ", name_of(backend.state), backend.reason.empty() ? "" : ": ", backend.reason, '\n');
    }
  }
  return write_all(STDOUT_FILENO, verdict);
}

}  // namespace
}  // namespace berth

int main(int argc, char** argv) {
  using namespace berth;
  return daemon_main(argc, argv,
                     {program_name, "Places workloads on berth nodes. It stays in the foreground.",
                      BERTH_SYSCONFDIR "/berth/controller.yaml", "peers: []",
                      "Validate the file and the store, probe any agentless target, and exit", load, check,
                      run_controller, back_up, restore});
}
