// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/config/yaml.hpp"
#include "support/json.hpp"

namespace berth::config {

/// Reads YAML as the JSON that a plugin's schema describes, and checks it. The schema decides each scalar's type.
/// An object takes only the keys that its schema lists, unless that has `additionalProperties`. No schema allows no
/// key.
Result<Json> read_with_schema(const Yaml& node, const Json& schema);

}  // namespace berth::config
