// SPDX-License-Identifier: Apache-2.0
// Where a backend was when it crashed.
#pragma once

#include <string>

namespace berth::checker {

/// On standard error. The signal then ends the process, as it would have.
void print_backtrace_at_a_crash();

/// The same output, with the function and line of each frame in `library`, if addr2line is installed and knows them.
std::string with_source_lines(const std::string& output, const std::string& library);

}  // namespace berth::checker
