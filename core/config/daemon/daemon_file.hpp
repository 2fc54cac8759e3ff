// SPDX-License-Identifier: Apache-2.0
// The keys that the files of a node and of a controller share.
#pragma once

#include "core/config/yaml.hpp"
#include "core/model/settings/node_config.hpp"

namespace berth::config {

using Visitors = std::vector<std::pair<std::string, Yaml::Visit>>;

Yaml::Visit section(Visitors visitors);
/// Passes each item of a list to `visit`.
Yaml::Visit items(Yaml::Visit visit);
/// A relative path starts at `folder`.
Yaml::Visit path_into(std::string& target, const std::string& folder);
Yaml::Visit paths_into(Strings& target, const std::string& folder);
Yaml::Visit endpoint_into(std::optional<Endpoint>& target, uint16_t default_port);
/// For a quantity that must be above zero.
Yaml::Visit amount_into(int64_t& target, Result<int64_t> (*parse)(std::string_view));
/// A number with no unit is bytes. One below `least_bare` was surely meant to have a unit, and is refused.
Yaml::Visit size_into(int64_t& target, int64_t least_bare = int64_t{1} << 20);

/// A path, or the unix://PATH that clients are given.
Result<std::string> read_socket(Yaml node, const std::string& folder);
Result<std::string> read_key(const Yaml& node);
Result<Subnet> read_subnet(const Yaml& node);
/// One value reads as a list of one.
Result<Strings> read_one_or_more(const Yaml& node);
Result<BackendConfig> read_backend(const Yaml& node);

/// Reads the shared keys, and passes the daemon's own to `own`, those under `cluster` to `own_cluster`, and those under
/// `api` to `own_api`.
Result<> read_daemon_file(const Yaml& document, const std::string& folder, DaemonConfig& config, Visitors own,
                          Visitors own_cluster, Visitors own_api = {});
/// Fails if a file that it names cannot be read.
Result<> check_named_files(const DaemonConfig& config);

}  // namespace berth::config
