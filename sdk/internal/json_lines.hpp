// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "support/json.hpp"
#include "support/reader.hpp"
#include "support/text.hpp"

namespace berth {

/// Passes each line of JSON to `take`, until the end or a failure.
inline Result<> read_json_lines(Reader& source, const std::function<Result<>(const Json&)>& take) {
  constexpr size_t max_line_bytes = size_t{16} << 20;
  std::string buffered;
  const auto add = [&](std::string_view piece) -> Result<> {
    buffered += piece;
    for (size_t end = 0; (end = buffered.find('\n')) != std::string::npos; buffered.erase(0, end + 1)) {
      const std::string_view line = trim({buffered.data(), end});
      if (!line.empty()) BERTH_TRY(take(BERTH_TRY(Json::parse(line).within("the answer"))));
    }
    return buffered.size() > max_line_bytes ? invalid("a line of the answer has no end") : Result<>();
  };
  BERTH_TRY(source.drain(add));
  return add("\n");
}

}  // namespace berth
