// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/services.hpp>

#include "internal/early_signals.hpp"

namespace berth {

/// A child that runs a workload or its launcher, and the parent's ends of its descriptors. None of them blocks.
struct Workload {
  pid_t pid = 0;
  SharedFd ended;  ///< Readable once it has exited.
  SharedFd inner;  ///< The pidfd of the process that takes its signals, if a launcher named one.
  Fd input;
  Fd output;
  Fd errors;
  SharedFd terminal;  ///< A launcher's comes with a start report.
  Fd start_reports;   ///< Closed after the last.
  Fd exit_reports;
  bool executing = false;
  std::optional<ExitRecord> failure;
  std::optional<ExitRecord> reported;  ///< How its launcher says that it ended.
  std::vector<SharedFd> held;          ///< What its launcher asked to have kept open until its exit is on record.
  SharedFd cgroup;                     ///< If its launcher named one.
  EarlySignals early_signals;

  /// When `start_reports` is readable.
  void read_start_report();
  /// When `exit_reports` is readable, which it then closes. Returns how the workload ended, if that is known now.
  std::optional<ExitRecord> read_exit_report();
  /// Not after reap().
  void signal(int number);
  /// That of `inner`, or else `pid`. Zero if it has gone.
  [[nodiscard]] pid_t signalled_pid() const;
  /// When the timer of `early_signals` is readable.
  void deliver_early_signals() { early_signals.deliver(signalled_pid(), static_cast<bool>(start_reports)); }
  /// Waits for it, and kills what it left in its process group and `cgroup`.
  ExitRecord reap();
};

/// The child leads a session. `open_files`, unless zero, is its soft limit on them.
Result<Workload> start_workload(const SpawnRequest& spawn, bool dies_with_parent, int64_t open_files = 0);

}  // namespace berth
