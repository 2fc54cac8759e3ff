// SPDX-License-Identifier: Apache-2.0
// The quoting and the variables of a Dockerfile's arguments. An environment holds NAME=VALUE, and the last wins.
#pragma once

#include <berth/start.hpp>

namespace berth::build {

inline constexpr char usual_escape = '\\';

/// Cuts at the white space that is neither quoted nor escaped, and leaves the pieces as they are written.
Strings split_words(std::string_view text, char escape = usual_escape);

/// Takes off quotes and escapes, and fills in $NAME and ${NAME}, the latter with its forms for :-, :+, :?, #, % and /.
Result<std::string> expand_word(std::string_view word, const Strings& environment, char escape = usual_escape);
/// Likewise, and then cuts at the white space that is not quoted, also where a variable brought it.
Result<Strings> expand_words(std::string_view text, const Strings& environment, char escape = usual_escape);
/// Likewise for a here-document, in which a quote is just a character.
Result<std::string> expand_document(std::string_view text, const Strings& environment);

std::optional<std::string> value_in(const Strings& environment, std::string_view name);
/// A variable that is there keeps its place.
void set_variable(Strings& environment, std::string_view name, std::string_view value);

}  // namespace berth::build
