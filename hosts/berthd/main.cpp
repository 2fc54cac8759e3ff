#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "core/api/routes.hpp"
#include "core/config/node_file.hpp"
#include "core/log/log.hpp"
#include "core/model/table.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

/// Each instance costs a few descriptors. Workloads get the old limit back, since select() breaks above it.
int64_t raise_open_files() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const rlim_t before = std::exchange(limit.rlim_cur, limit.rlim_max);
  ::setrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<int64_t>(before);
}

Result<> check(const std::string& path, const NodeConfig& config, const NodeProcess& process) {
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

Result<> serve(const NodeConfig& config, const NodeProcess& process) {
  // Never destroyed: the threads of clients and plugins use them until the process ends.
  static auto& loop = *new EventLoop();
  static auto& server = *new Server(loop);
  static Node* node = nullptr;
  for (const int signal : {SIGTERM, SIGINT}) loop.on_signal(signal, [] { node->begin_shutdown(); });
  log::set_level(config.log_level);
  // Only probes can show that the floor is met, and nothing may change before that is known.
  if (config.compute && !config.compute->require.empty()) BERTH_TRY(check_node(config, process));
  node = BERTH_TRY(Node::open(config, process, loop)).release();
  static auto& tokens = *new Tokens(node->parts().store);
  auto listening = tokens.load();
  if (listening && config.listen) listening = server.listen(*config.listen, config.tls_certificate, config.tls_key);
  if (listening) listening = server.listen(config.socket);
  if (listening) {
    server.serve(node_routes(*node, tokens), tokens);
    log::info("berthd " BERTH_VERSION " is listening on ", config.socket);
    loop.run();
    server.remove_socket();
    log::info("stopping; workloads go on running");
  }
  node->close();
  return listening;
}

Result<> run(const std::string& path, bool check_only) {
  if (!exists(path))
    return invalid("there is no file ", path, "; write one holding `compute: {}`, or use --config FILE");
  const NodeConfig config = BERTH_TRY(load_node_config(path));
  const NodeProcess process{cat(parent_of(BERTH_TRY(program_folder())), "/" BERTH_PRIVATE_DIR), raise_open_files()};
  return check_only ? check(path, config, process) : serve(config, process);
}

}  // namespace
}  // namespace berth

int main(int argc, char** argv) try {
  using namespace berth;
  std::string path = "/etc/berth/berthd.yaml";
  bool check_only = false;
  CLI::App app("Runs a berth node, in the foreground.", "berthd");
  app.set_version_flag("--version", "berthd " BERTH_VERSION);
  app.add_option("-c,--config", path, "The node's file")->type_name("FILE")->capture_default_str();
  app.add_flag("--check", check_only, "Validate the file, load and probe the backends, print them, and exit");
  app.footer("Examples:\n  berthd --config node.yaml --check\n  berthd --config node.yaml");
  app.failure_message(
      [](const CLI::App*, const CLI::Error& error) { return cat("berthd: ", error.what(), "; see --help\n"); });
  CLI11_PARSE(app, argc, argv);

  fill_standard_streams();
  ::umask(022);
  for (const int signal : {SIGPIPE, SIGHUP, SIGXFSZ}) (void)std::signal(signal, SIG_IGN);
  (void)std::signal(SIGCHLD, SIG_DFL);
  const auto outcome = run(path, check_only);
  if (!outcome) (void)write_all(STDERR_FILENO, cat("berthd: ", printable(outcome.error().message), '\n'));
  std::quick_exit(outcome ? 0 : 1);
} catch (const std::exception& exception) {
  (void)std::fprintf(stderr, "berthd: %s\n", exception.what());
  return 1;
}
