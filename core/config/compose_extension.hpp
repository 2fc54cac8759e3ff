#pragma once

#include "core/config/yaml.hpp"
#include "core/model/service.hpp"

namespace berth {

/// A service's `x-berth`: what Compose cannot say.
Result<> read_extension(const Yaml& node, ServiceSpec& spec);

}  // namespace berth
