#pragma once

#include "core/keeper/protocol.hpp"

namespace berth {

/// The keeper's child, and the keeper's ends of its descriptors. None of them blocks.
struct Workload {
  pid_t pid = 0;
  SharedFd ended;  ///< Readable once it has exited.
  Fd input;
  Fd output;
  Fd errors;
  Fd terminal;
  Fd start_reports;
  Fd exit_reports;
};

/// The child leads a session, and is killed if the keeper is.
Result<Workload> start_workload(const KeeperOrder& order);

}  // namespace berth
