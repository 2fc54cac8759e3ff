// SPDX-License-Identifier: Apache-2.0
// A process for each case, so that a backend which crashes or hangs fails only that one.
#pragma once

#include <functional>

#include "hosts/checker/backend_under_test.hpp"

namespace berth::checker {

using Work = std::function<Result<Json>()>;

/// Runs `work` in a copy of this process, which must have one thread, and returns what it does. The copy is then
/// killed, so nothing in it is closed. What it writes to its standard streams is added to `noise`.
Result<Json> in_own_process(const BackendUnderTest& backend, const Work& work, const Deadline& deadline,
                            std::string& noise);

/// Has the shell run `command` with this program and `arguments` after it, on our own terminal and for as long as it
/// takes, with `output` as its standard output. The program must then call run_under_command(), and this returns what
/// that does.
Result<Json> under_command(const BackendUnderTest& backend, const std::string& command, int output,
                           const Strings& arguments);
[[noreturn]] void run_under_command(const BackendUnderTest& backend, const Work& work);

// The rest are for a case's own process, from any thread.

[[noreturn]] void end_case(const Result<Json>& outcome);

/// Writes to the checker's standard error at once, and not to the case's noise.
void tell_user(const std::string& line);

/// While it lives, a sudden end of the process is put down to this.
class RunningCall {
 public:
  explicit RunningCall(std::string_view name);
  RunningCall(const RunningCall&) = delete;
  RunningCall& operator=(const RunningCall&) = delete;
  ~RunningCall();

 private:
  size_t slot_ = 0;
};

}  // namespace berth::checker
