// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/config/yaml.hpp"
#include "core/model/settings/node_config.hpp"

namespace berth::config {

inline constexpr const char* default_node_file = BERTH_SYSCONFDIR "/berth/berthd.yaml";

/// Reads berthd's file. Relative paths in it are taken from `folder`.
Result<NodeConfig> read_node_config(const Yaml& document, const std::string& folder);
Result<NodeConfig> load_node_config(const std::string& path);

}  // namespace berth::config
