// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/config/yaml.hpp"
#include "core/model/settings/controller_config.hpp"

namespace berth::config {

/// Reads berth-controller's file. Relative paths in it are taken from `folder`.
Result<ControllerConfig> read_controller_config(const Yaml& document, const std::string& folder);
Result<ControllerConfig> load_controller_config(const std::string& path);

}  // namespace berth::config
