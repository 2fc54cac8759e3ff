// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/result.hpp>

namespace berth {

/// UTF-8 with plain line feeds, from text that may have a byte order mark, be UTF-16, or end its lines with CR or CRLF.
Result<std::string> normalise_text(std::string_view bytes);

/// A file that a person wrote, normalised.
Result<std::string> read_text_file(const std::string& path);

}  // namespace berth
