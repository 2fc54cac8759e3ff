// SPDX-License-Identifier: Apache-2.0
// Compose's variables: interpolation, and files of them.
#pragma once

#include "core/config/budget.hpp"

namespace berth::config {

/// Replaces $NAME, ${NAME}, ${NAME:-default}, ${NAME:?message} and ${NAME:+other}, each also without the colon, and $$.
/// Names that are unset, and so become empty, are added to `unset`, up to a hundred.
Result<std::string> interpolate(std::string_view text, const StringMap& variables, Strings& unset);

struct EnvFileUse {
  Budget* budget = nullptr;  ///< Without one, the file has its own.
  Strings* warnings = nullptr;
  const StringMap* service = nullptr;  ///< A service's own variables, which the file sees after `outer`.
};

/// Reads a .env or env_file over what `earlier` ones gave. Values may refer to `outer` and to earlier lines, in that
/// order. A bare name takes its value from `outer`. An error or warning gives the line and never quotes a value.
Result<StringMap> parse_env_file(std::string_view text, const StringMap& outer, StringMap earlier = {},
                                 const EnvFileUse& use = {});

struct SplitCommand {
  Strings words;
  char cut_at = '\0';  ///< The shell's operator, such as & or >, that ended it early.
};

/// Splits a command as Compose does: much as a shell would, but it expands nothing and stops at an operator.
Result<SplitCommand> split_command(std::string_view text);

}  // namespace berth::config
