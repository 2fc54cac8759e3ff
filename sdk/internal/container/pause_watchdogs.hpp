// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/operations.hpp>
#include <functional>
#include <mutex>

#include "support/process.hpp"

namespace berth {

/// The first argument of a ContainerBackend's watchdog.
inline constexpr const char* thaw_command = "--thaw";

/// A process for each pause that has a limit. It ends the pause at that limit, or as soon as the backend has gone.
/// Any thread.
class PauseWatchdogs {
 public:
  PauseWatchdogs() = default;
  PauseWatchdogs(const PauseWatchdogs&) = delete;
  PauseWatchdogs& operator=(const PauseWatchdogs&) = delete;
  /// Sets them all off.
  ~PauseWatchdogs();

  struct Program {
    Strings argv;         ///< The limit is added as its last argument. It calls await_end_of_pause(), and then thaws.
    int descriptor = -1;  ///< Its descriptor 3.
  };

  /// Calls `freeze` under a watchdog, if the request has a limit. If `freeze` fails, the watchdog goes off.
  Result<> guard(const PauseRequest& request, Program program, const Deadline& deadline,
                 const std::function<Result<>(const Deadline&)>& freeze);
  /// For an instance that is no longer paused.
  void dismiss(const std::string& id);

 private:
  struct Watchdog {
    Child process;
    Fd lifeline;
  };

  std::mutex mutex_;
  std::map<std::string, Watchdog> watchdogs_;
};

/// In a watchdog: returns once it is time to thaw. `limit_ms` is its last argument.
void await_end_of_pause(std::string_view limit_ms);

}  // namespace berth
