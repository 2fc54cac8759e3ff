// SPDX-License-Identifier: Apache-2.0
// The patterns of ${NAME#PATTERN} and its kin. They have * and ?, and a backslash makes the next character plain.
#pragma once

#include <berth/result.hpp>

namespace berth::build {

Result<std::string> without_prefix(std::string_view value, std::string_view pattern, bool longest);
Result<std::string> without_suffix(std::string_view value, std::string_view pattern, bool longest);
/// In place of the first and longest match, or of every one.
Result<std::string> with_replacement(std::string_view value, std::string_view pattern, std::string_view replacement,
                                     bool every);

}  // namespace berth::build
