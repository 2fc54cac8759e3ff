#include <csignal>

#include "core/api/node/node_daemon.hpp"
#include "core/api/routes.hpp"
#include "core/config/node_file.hpp"
#include "core/log/log.hpp"
#include "core/model/table.hpp"
#include "hosts/daemon/daemon_main.hpp"
#include "hosts/daemon/memory.hpp"
#include "support/service_unit.hpp"

namespace berth {
namespace {

Result<DaemonConfig> load(const std::string& path) { return DaemonConfig(BERTH_TRY(load_node_config(path))); }

Result<> check(const std::string& path, const NodeProcess& process) {
  const NodeConfig config = BERTH_TRY(load_node_config(path));
  log::set_level(LogLevel::error);
  if (config.listen) BERTH_TRY(make_tls_acceptor(config.tls_certificate, config.tls_key));
  const auto backends = BERTH_TRY(check_node(config, process));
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

// Nothing made here is ever destroyed: the threads of clients and plugins use it until the process ends.
Result<> serve_node(Node& node, const std::string& path) {
  static auto& member = *new Member(node);
  static auto& daemon = *new NodeDaemon(node, member);
  static auto& tokens = *new Tokens(node.parts().store);
  static auto& server = *new Server();
  static auto& reloads = *new WorkerPool(1);
  static const auto& routes = *new HttpRoutes(daemon_routes(daemon, tokens, nullptr));
  const auto administer = [path](AdminAction action) {
    return daemon.administer(action, [&path] { return load_node_config(path); });
  };
  BERTH_TRY(tokens.load());
  BERTH_TRY(member.recover());
  BERTH_TRY(member.listen({administer, std::bind_front(&NodeDaemon::serve_tunnel, &daemon)}));
  BERTH_TRY(server.listen(node.config()));
  server.serve(node.loop(),
               [](Connection& client, bool remote) { return serve_request(client, routes, by_token(tokens, remote)); });
  node.loop().on_signal(SIGHUP, [administer] {
    reloads.submit([administer] {
      if (const auto done = administer(AdminAction::reload); !done)
        log::error("nothing was reloaded: ", done.error().message);
    });
  });
  log::info("berthd " BERTH_VERSION " is listening on ", node.config().socket);
  keep_memory_small(node.loop());
  notify_service_manager("READY=1");
  node.loop().run();
  notify_service_manager("STOPPING=1");
  server.remove_socket();
  log::info("stopping; workloads go on running");
  return {};
}

Result<> serve(const std::string& path, const NodeProcess& process) {
  const NodeConfig config = BERTH_TRY(load_node_config(path));
  static auto& loop = *new EventLoop();
  static Node* node = nullptr;
  for (const int signal : {SIGTERM, SIGINT}) loop.on_signal(signal, [] { node->begin_shutdown(); });
  log::set_level(config.log_level);
  if (!refuges()) log::warning("workloads will end with this service: ", refuges().error().message);
  // Only probes can show that the floor is met, and nothing may change before that is known.
  if (config.compute && !config.compute->require.empty()) BERTH_TRY(check_node(config, process));
  node = BERTH_TRY(Node::open(config, process, loop)).release();
  auto served = serve_node(*node, path);
  node->close();
  return served;
}

}  // namespace
}  // namespace berth

int main(int argc, char** argv) {
  return berth::daemon_main(argc, argv,
                            {"berthd", "Runs a berth node, in the foreground.", berth::default_node_file, "compute: {}",
                             "Validate the file, load and probe the backends, print them, and exit", berth::load,
                             berth::check, berth::serve});
}
