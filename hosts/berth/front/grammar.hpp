// SPDX-License-Identifier: Apache-2.0
// The part of the command line that both berth and berth-cli read: the global flags, `run` and `exec`.
#pragma once

#include "hosts/berth/front/commands.hpp"

namespace CLI {
class App;
}

namespace berth {

void add_global_flags(CLI::App& app, std::string& host, std::string& project);
/// What follows the flags is left in the command's remaining().
void add_run_flags(CLI::App& command, RunFlags& flags);
void add_exec_flags(CLI::App& command, RunFlags& flags);

/// Throws a CLI::ParseError.
void parse_words(CLI::App& app, const Strings& words);

/// Carries out a `run` or `exec` on this machine. Gives nothing for any other command line, or one that has a mistake.
std::optional<Exit> run_or_exec(const Strings& words);

}  // namespace berth
