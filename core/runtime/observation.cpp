// SPDX-License-Identifier: Apache-2.0
#include "core/runtime/observation.hpp"

#include "support/launch.hpp"

namespace berth::runtime {

Observation interpret(const InstanceRecord& record, const ListedInstance* listed, bool complete,
                      const std::string& start_error, const std::string& current_boot) {
  using Kind = Observation::Kind;
  const auto ended_unknown = [](const char* why) { return Observation{Kind::ended, {.message = why}}; };
  if (listed == nullptr && !complete) return {Kind::unknown};
  if (listed != nullptr && listed->state != Phase::exited)
    return {listed->state == Phase::starting && !record.started ? Kind::half_started : Kind::alive};
  if (listed != nullptr && !listed->exit) return ended_unknown("the backend kept no record of its exit");
  if (listed != nullptr && listed->exit->started) return {Kind::ended, *listed->exit};

  // Backends do not sync their notes, so after a restart of the machine a lack of them proves nothing.
  if (record.boot_id != current_boot) return ended_unknown("the machine restarted before its exit was recorded");
  if (listed == nullptr && record.started) return ended_unknown("the instance vanished from its backend");

  ExitRecord exit = listed != nullptr ? *listed->exit
                                      : ExitRecord{.started = false, .message = "the instance's start was interrupted"};
  if (const int code = exit.code.value_or(0); code != exit_no_such_command && code != exit_not_executable) {
    exit.code = exit_launch_failed;
    if (!start_error.empty()) exit.message = start_error;
  }
  return {Kind::ended, exit};
}

}  // namespace berth::runtime
