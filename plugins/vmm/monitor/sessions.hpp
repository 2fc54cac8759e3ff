// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "plugins/vmm/channel/multiplexer.hpp"
#include "plugins/vmm/monitor/machine.hpp"

namespace berth::vmm {

/// Stands for the guest's processes on the node: the workload to its keeper, and each exec to its client.
class Sessions {
 public:
  /// `terminal`, if any, takes the place of the standard streams. `signals` is a signalfd.
  Sessions(const Machine& machine, SharedFd channel, const MonitorOrder& order, SharedFd terminal, Fd signals);

  /// Ends the process, with the reports of support/launch.hpp, when the workload or the guest has ended.
  [[noreturn]] void run() {
    for (;;) step();
  }

 private:
  struct Session {
    SharedFd control;  ///< Or the connection that asked for usage.
    bool is_exec = false;
    std::optional<ExitRecord> exit;
  };

  void connect(uint32_t session, const Streams& streams);
  void step();
  void hear(const Message& message);
  void release();
  void mark_started();
  void pass_signal();
  void accept();
  void read_control(uint32_t id, Session& session);
  void close_finished();
  [[noreturn]] void conclude(const ExitRecord& exit) const;
  [[noreturn]] void give_up(std::string_view why) const;

  const Machine& machine_;
  Multiplexer channel_;
  SharedFd listener_;
  SharedFd terminal_;
  Fd signals_;
  std::chrono::milliseconds timeout_;
  Deadline deadline_;
  bool released_ = false;
  bool started_ = false;
  bool killed_ = false;
  std::optional<ExitRecord> exit_;
  std::map<uint32_t, Session> sessions_;
  uint32_t last_session_ = main_session;
};

}  // namespace berth::vmm
