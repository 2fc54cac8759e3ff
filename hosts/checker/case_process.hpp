// A process for each case, so that a backend which crashes or hangs fails only that one.
#pragma once

#include <functional>

#include "hosts/checker/backend_under_test.hpp"

namespace berth::checker {

/// Runs `work` in a copy of this process, which must have one thread, and returns what it does. The copy is then
/// killed, so nothing in it is closed. What it writes to its standard streams is added to `noise`.
Result<Json> in_own_process(const std::function<Result<Json>()>& work, const Deadline& deadline, std::string& noise);

/// In that copy, from any thread.
[[noreturn]] void end_case(const Result<Json>& outcome);

}  // namespace berth::checker
