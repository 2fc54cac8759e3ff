#include <csignal>

#include "core/api/controller/controller_daemon.hpp"
#include "core/api/routes.hpp"
#include "core/cluster/epoch.hpp"
#include "core/config/controller_file.hpp"
#include "core/log/log.hpp"
#include "core/node/data_folder.hpp"
#include "hosts/daemon/daemon_main.hpp"

namespace berth {
namespace {

std::string database_of(const ControllerConfig& config) { return config.data_dir + "/controller.db"; }

Result<DaemonConfig> load(const std::string& path) { return DaemonConfig(BERTH_TRY(load_controller_config(path))); }

Result<> check(const std::string& path, const NodeProcess& /*process*/) {
  const ControllerConfig config = BERTH_TRY(load_controller_config(path));
  if (config.listen) BERTH_TRY(make_tls_acceptor(config.tls_certificate, config.tls_key));
  if (::access(database_of(config).c_str(), R_OK) == 0) BERTH_TRY(check_sqlite_store(database_of(config)));
  return write_all(STDOUT_FILENO, cat(path, " is valid.\n"));
}

// Nothing made here is ever destroyed: the threads of clients and calls use it until the process ends.
Result<> serve(const std::string& path, const NodeProcess& process) {
  const ControllerConfig config = BERTH_TRY(load_controller_config(path));
  log::set_level(config.log_level);
  static auto& loop = *new EventLoop();
  for (const int signal : {SIGTERM, SIGINT}) loop.on_signal(signal, [] { loop.stop(); });
  const Fd lock = BERTH_TRY(lock_data_dir(config.data_dir, "berth-controller"));
  Store& store = *BERTH_TRY(open_sqlite_store(database_of(config))).release();
  static const auto& identity = *new Identity(BERTH_TRY(Identity::of_daemon(config.data_dir)));
  static auto& tokens = *new Tokens(store);
  BERTH_TRY(tokens.load());
  static auto& controller = *new Controller(config, {identity, store, BERTH_TRY(begin_epoch(store))}, loop);
  BERTH_TRY(controller.start(process));
  static auto& daemon = *new ControllerDaemon(controller);
  static const auto& routes = *new HttpRoutes(daemon_routes(daemon, tokens, &controller));
  static auto& server = *new Server();
  BERTH_TRY(server.listen(config));
  server.serve(loop,
               [](Connection& client, bool remote) { return serve_request(client, routes, by_token(tokens, remote)); });
  loop.on_signal(SIGHUP, [path] {
    const auto fresh = load_controller_config(path);
    const auto reloaded = fresh ? controller.reload(*fresh) : fresh.error();
    reloaded ? log::info("reloaded peers and trust") : log::error("nothing was reloaded: ", reloaded.error().message);
  });
  log::info("berth-controller " BERTH_VERSION " is listening on ", config.socket);
  loop.run();
  server.remove_socket();
  controller.close();
  return {};
}

}  // namespace
}  // namespace berth

int main(int argc, char** argv) {
  return berth::daemon_main(
      argc, argv,
      {"berth-controller", "Places workloads on berth nodes. It stays in the foreground.", "/etc/berth/controller.yaml",
       "peers: []", "Validate the file and the store, and exit", berth::load, berth::check, berth::serve});
}
