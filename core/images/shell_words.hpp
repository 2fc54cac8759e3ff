// SPDX-License-Identifier: Apache-2.0
// The quoting and the variables of a Dockerfile's arguments.
#pragma once

#include <berth/start.hpp>

namespace berth::images {

/// Cuts at the white space that is neither quoted, escaped nor inside ${...}, and leaves the pieces as they are
/// written.
Strings split_words(std::string_view text);

/// Takes off quotes and backslashes, and fills in $NAME, ${NAME}, and ${NAME:-WORD} with its forms for + and ?, each
/// with or without the colon. `environment` holds NAME=VALUE.
Result<std::string> expand_word(std::string_view word, const Strings& environment);

}  // namespace berth::images
