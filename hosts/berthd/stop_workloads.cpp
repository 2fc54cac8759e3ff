// SPDX-License-Identifier: Apache-2.0
#include "hosts/berthd/stop_workloads.hpp"

#include "core/base/log.hpp"
#include "core/config/daemon/node_file.hpp"
#include "core/node/shutdown.hpp"
#include "core/store/data_folder.hpp"
#include "hosts/daemon/daemon_main.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

/// systemd stops the daemon only after the units that need it, and gives each of those 90 s.
constexpr auto longest_wait_for_daemon = 5min;

void await_daemons_exit(const std::string& data_dir) {
  const auto is_running = [&data_dir] {
    const auto lock = store::lock_data_dir(data_dir, "berthd");
    return !lock && lock.error().status == Status::conflict;
  };
  if (is_running()) log::info("waiting for berthd to stop");
  for (const Deadline deadline = Deadline::in(longest_wait_for_daemon); is_running() && deadline.pause(50ms);) continue;
}

Result<> stop_all(node::Node& node, const node::NodeProcess& process) {
  BERTH_TRY(node.start(process));
  Result<> outcome;
  const node::Shutdown shutdown(node, [&](Result<> stopped) {
    outcome = std::move(stopped);
    node.loop().post([&node] { node.begin_exit(); });
  });
  node.loop().run();
  node.close();
  if (outcome) log::info("all workloads have stopped");
  return outcome;
}

}  // namespace

Result<> stop_workloads(const std::string& path, const node::NodeProcess& process) {
  const NodeConfig config = BERTH_TRY(config::load_node_config(path));
  log::set_level(config.log_level);
  if (!config.compute || !exists(node::database_in(config.data_dir))) return {};
  await_daemons_exit(config.data_dir);
  node::NodeProcess ours = process;
  ours.shutting_down = true;
  EventLoop loop;
  node::Node node(config, loop);
  run_and_exit("berthd", [&] { return stop_all(node, ours); });
}

}  // namespace berth
