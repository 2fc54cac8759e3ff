// SPDX-License-Identifier: Apache-2.0
// Which instructions there are, and which flags and how many arguments each takes.
#pragma once

#include "core/build/dockerfile/parser.hpp"

namespace berth::build {

/// The checks that need no variable's value. What berth does not support is refused by name.
Result<> check_instruction(const Instruction& instruction);
/// Whether a `# syntax` line names the standard front end, whose language this is.
Result<> check_syntax(const std::string& front_end);

/// The one instruction that an ONBUILD holds, checked.
Result<Instruction> read_trigger(const std::string& text);

/// For a flag such as --link=false.
Result<bool> parse_switch(std::string_view value);

}  // namespace berth::build
