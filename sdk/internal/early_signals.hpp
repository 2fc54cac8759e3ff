// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/fd.hpp>
#include <vector>

namespace berth {

/// Signals for a workload that has only just started as a PID 1. The kernel would discard those that it does not handle
/// yet, so they wait until it does, for the first two seconds of its life.
class EarlySignals {
 public:
  /// Its program is about to be executed.
  void note_start();
  [[nodiscard]] bool would_be_lost(pid_t workload, int signal) const;
  void add(int signal);
  /// Readable now and then while any wait, when it is time for deliver().
  [[nodiscard]] int timer() const { return timer_.get(); }
  /// Sends those that need wait no longer, and none if the launcher has yet to make way for the program.
  void deliver(pid_t workload, bool launching);

 private:
  Deadline timeout_ = Deadline::in({});
  std::vector<int> waiting_;
  Fd timer_;
};

}  // namespace berth
