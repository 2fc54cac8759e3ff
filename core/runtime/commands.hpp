// SPDX-License-Identifier: Apache-2.0
// Commands that the node itself runs inside an instance: health checks and hooks. Use these on the loop's thread.
#pragma once

#include "core/backends/dispatcher.hpp"
#include "core/model/protocol/requests.hpp"
#include "core/model/service.hpp"
#include "core/model/service_state.hpp"

namespace berth::runtime {

struct CommandOutcome {
  /// Unset when the backend was away or the instance had ended, which says nothing about the workload.
  std::optional<bool> passed;
  std::string detail;  ///< Of a failure: how it ended, and the end of its output, on one line.
  int exit_code = -1;
  std::string output;  ///< The end of it.
};
using CommandDone = std::function<void(const CommandOutcome&)>;

/// `request` with these variables in place of its own of the same names.
void override_env(ExecRequest& request, const StringMap& variables);

/// For a user's command in that replica.
ExecRequest exec_request(const ReplicaRecord& replica, const ServiceExec& asked);

/// Dropping the ticket kills the command with its children, and `done` is then not called.
[[nodiscard]] EventLoop::Ticket run_command(EventLoop& loop, backends::Dispatcher& backend, ExecRequest request,
                                            std::chrono::milliseconds timeout, CommandDone done);

/// Likewise for hooks, one after another up to the first that does not pass. `base` has the instance's own settings.
[[nodiscard]] EventLoop::Ticket run_hooks(EventLoop& loop, backends::Dispatcher& backend, const ExecRequest& base,
                                          std::vector<Hook> hooks, std::chrono::milliseconds timeout, CommandDone done);

}  // namespace berth::runtime
