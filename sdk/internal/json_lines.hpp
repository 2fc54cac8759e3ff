#pragma once

#include "support/json.hpp"
#include "support/reader.hpp"

namespace berth {

/// Passes each line of JSON to `take`, until the end or a failure.
Result<> read_json_lines(Reader& source, const std::function<Result<>(const Json&)>& take);

}  // namespace berth
