// SPDX-License-Identifier: Apache-2.0
// What the mains of berthd and berth-controller share.
#pragma once

#include "core/engine/backup.hpp"
#include "core/node/node.hpp"

namespace berth {

struct DaemonProgram {
  std::string name;
  std::string purpose;
  std::string default_file;
  std::string smallest_file;  ///< What to suggest to one who has none.
  std::string check_help;

  Result<DaemonConfig> (*load)(const std::string& path);
  Result<> (*check)(const std::string& path, const node::NodeProcess& process);
  Result<> (*serve)(const std::string& path, const node::NodeProcess& process);
  Result<> (*back_up)(const std::string& path, const engine::BackupRequest& request);
  Result<> (*restore)(const std::string& path, const engine::BackupRequest& request);
  Result<> (*stop_workloads)(const std::string& path, const node::NodeProcess& process) = nullptr;
};

/// Runs this program again from its start, in this process. It returns only if it cannot.
Error start_afresh();

/// Runs `work`, reports its failure or exception, and ends the process. It destroys nothing of its caller's, since the
/// threads of clients and plugins still run.
[[noreturn]] void run_and_exit(std::string_view name, const std::function<Result<>()>& work);

/// Gives back to the system, from now on, the heap that a daemon has freed.
void keep_memory_small(EventLoop& loop);

/// Reads the command line, prepares the process, runs the program, and exits.
int daemon_main(int argc, char** argv, const DaemonProgram& program);

}  // namespace berth
