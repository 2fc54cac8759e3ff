// What the mains of berthd and berth-controller share.
#pragma once

#include "core/node/node.hpp"

namespace berth {

struct DaemonProgram {
  std::string name;
  std::string purpose;
  std::string default_file;
  std::string smallest_file;  ///< What to suggest to one who has none.
  std::string check_help;

  Result<DaemonConfig> (*load)(const std::string& path);
  Result<> (*check)(const std::string& path, const NodeProcess& process);
  Result<> (*serve)(const std::string& path, const NodeProcess& process);
};

/// Reads the command line, prepares the process, runs the program, and exits.
int daemon_main(int argc, char** argv, const DaemonProgram& program);

}  // namespace berth
