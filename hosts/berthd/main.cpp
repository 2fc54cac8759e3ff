// SPDX-License-Identifier: Apache-2.0
#include <csignal>

#include "core/api/docker/sockets.hpp"
#include "core/api/http/server.hpp"
#include "core/api/v1/routes.hpp"
#include "core/base/log.hpp"
#include "core/base/service_unit.hpp"
#include "core/base/table.hpp"
#include "core/config/daemon/node_file.hpp"
#include "core/node/engine/node_engine.hpp"
#include "hosts/berthd/backups.hpp"
#include "hosts/berthd/stop_workloads.hpp"
#include "hosts/daemon/daemon_main.hpp"
#include "hosts/daemon/served_node.hpp"
#include "internal/refuges.hpp"

namespace berth {
namespace {

constexpr const char* program_name = "berthd";

Result<DaemonConfig> load(const std::string& path) { return DaemonConfig(BERTH_TRY(config::load_node_config(path))); }

Result<> check(const std::string& path, const node::NodeProcess& process) {
  const NodeConfig config = BERTH_TRY(config::load_node_config(path));
  log::set_level(LogLevel::error);
  if (config.listen) BERTH_TRY(make_tls_acceptor(config.tls_certificate, config.tls_key));
  const auto backends = BERTH_TRY(node::check_node(config, process));
  if (!config.compute) {
    return write_all(STDOUT_FILENO,
                     cat(path, " is valid. It has no compute section, so the node would run nothing.\n"));
  }
  BERTH_TRY(write_all(STDOUT_FILENO, format_backends(to_json(backends))));
  for (const BackendStatus& backend : backends) {
    if (backend.state == BackendState::ready) return {};
  }
  return fail(Status::unavailable, "no backend is ready");
}

class NodeDaemon {
 public:
  NodeDaemon(std::string path, NodeConfig config) : path_(std::move(path)), served_(std::move(config), loop_) {
    for (const int signal : {SIGTERM, SIGINT}) loop_.on_signal(signal, [this] { served_.node.begin_exit(); });
  }

  Result<> run(const node::NodeProcess& process) {
    auto outcome = serve(process);
    served_.close();
    return outcome;
  }

 private:
  Result<Json> administer_node(rpc::AdminAction action) {
    return node::administer(*served_.engine, served_.node, *served_.member, action,
                            [this] { return config::load_node_config(path_); });
  }

  void reload() {
    if (const auto done = administer_node(rpc::AdminAction::reload); !done)
      log::error("nothing was reloaded: ", done.error().message);
  }

  Result<> serve(const node::NodeProcess& process) {
    const NodeConfig& config = served_.node.config();
    // Only probes can show that the floor is met, and nothing may change before that is known.
    if (config.compute && !config.compute->require.empty()) BERTH_TRY(node::check_node(config, process));
    BERTH_TRY(served_.start(process));
    engine::Engine& engine = *served_.engine;
    engine.reload_backends = [this]() -> Result<std::vector<BackendChange>> {
      const NodeConfig now = BERTH_TRY(config::load_node_config(path_));
      if (!now.compute) return invalid(path_, " has no compute section");
      return served_.node.reload_backends(*now.compute);
    };
    BERTH_TRY(engine.load());
    BERTH_TRY(served_.member->listen(
        {std::bind_front(&NodeDaemon::administer_node, this), std::bind_front(&ServedNode::serve_tunnel, &served_)}));
    BERTH_TRY(server_.listen(config));
    BERTH_TRY(docker_sockets_.emplace(loop_, engine).listen(config));
    served_.node.parts().socket_binds.serve_with([this](Fd listener, node::SocketForm form) {
      using api::docker::Reach;
      docker_sockets_->serve(std::move(listener), form == node::SocketForm::full ? Reach::full : Reach::viewer);
    });
    server_.serve(loop_, [&engine](Connection& client, bool remote) {
      return api::serve_request(client, engine, api::all_routes(), api::by_token(engine.tokens, remote));
    });
    loop_.on_signal(SIGHUP, [this] { reloads_.submit([this] { reload(); }); });
    log::info("berthd " BERTH_VERSION " is listening on ", config.socket);
    keep_memory_small(loop_);
    notify_service_manager("READY=1");
    loop_.run();
    notify_service_manager("STOPPING=1");
    server_.remove_socket();
    docker_sockets_->remove();
    log::info("stopping; workloads go on running");
    return {};
  }

  const std::string path_;
  EventLoop loop_;
  ServedNode served_;
  api::Server server_;
  std::optional<api::docker::Sockets> docker_sockets_;
  WorkerPool reloads_{1};
};

Result<> serve(const std::string& path, const node::NodeProcess& process) {
  const NodeConfig config = BERTH_TRY(config::load_node_config(path));
  log::set_level(config.log_level);
  NodeDaemon daemon(path, config);
  if (!refuges()) log::warning("workloads will end with this service: ", refuges().error().message);
  run_and_exit(program_name, [&] { return daemon.run(process); });
}

}  // namespace
}  // namespace berth

int main(int argc, char** argv) {
  return berth::daemon_main(
      argc, argv,
      {berth::program_name, "Runs a berth node, in the foreground.", berth::config::default_node_file, "compute: {}",
       "Validate the file, load and probe the backends, print them, and exit", berth::load, berth::check, berth::serve,
       berth::back_up_node, berth::restore_node, berth::stop_workloads});
}
