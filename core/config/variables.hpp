// Compose's variables: interpolation, and files of them.
#pragma once

#include <berth/start.hpp>

namespace berth {

/// Replaces $NAME, ${NAME}, ${NAME:-default}, ${NAME:?message} and ${NAME:+other}, each also without the colon, and $$.
/// Names that are unset, and so become empty, are added to `unset`.
Result<std::string> interpolate(std::string_view text, const StringMap& variables, Strings& unset);

/// Reads a .env or env_file. Values may refer to `outer` and to earlier lines, in that order. A bare name takes its
/// value from `outer`. An error gives the line and never quotes a value.
Result<StringMap> parse_env_file(std::string_view text, const StringMap& outer);

/// Splits a command as a shell would, but expands nothing.
Result<Strings> split_command(std::string_view text);

}  // namespace berth
