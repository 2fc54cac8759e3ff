// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "support/json.hpp"

namespace berth {

/// Checks a value against a JSON Schema (draft 4). The error names the place and the rule that it breaks.
Result<> check_schema(const Json& value, const Json& schema);

/// Finds the mistakes in a schema that would make every value fail it: no object, or a type that does not exist.
Result<> check_schema_types(const Json& schema);

}  // namespace berth
