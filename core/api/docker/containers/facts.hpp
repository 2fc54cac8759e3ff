// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/api/docker/resource_names.hpp"

namespace berth::api::docker {

/// What showing containers takes besides themselves. It asks the engine for each part once, and only if that is needed.
class Inventory {
 public:
  explicit Inventory(const Request& its_request) : request(its_request) {}

  struct ImageFacts {
    ImageConfig config;
    Json document;  ///< The `config` object of its config blob.
  };
  /// Empty if only a backend has it.
  const ImageFacts& image_of(const engine::Container& container);
  /// Its own, over its image's.
  StringMap labels_of(const engine::Container& container);
  /// Such as 80/tcp.
  std::set<std::string> exposed_ports_of(const engine::Container& container);
  /// With `host` or `none`, if that is its mode.
  std::vector<std::pair<NetworkRecord, Membership>> networks_of(const engine::Container& container);
  const VolumeRecord& volume(const std::string& key);
  const engine::ContainerDefaults& defaults();

  const Request& request;

 private:
  const policy::Catalog& catalog();

  std::map<std::string, ImageFacts> images_;
  std::optional<policy::Catalog> catalog_;
  std::optional<engine::ContainerDefaults> defaults_;
};

/// What its client said when it made it, by `Config`, `HostConfig` and, for each network's key, `Networks`.
Json settings_of(const std::optional<Standalone>& standalone);

/// As GET /containers/ID/json and GET /containers/json show it.
Json inspection_of(const engine::Container& container, Inventory& inventory);
Json summary_of(const engine::Container& container, Inventory& inventory);

// Parts of those.
Json config_of(const engine::Container& container, Inventory& inventory);
Json host_config_of(const engine::Container& container, Inventory& inventory);
Json mounts_of(const engine::Container& container, Inventory& inventory);
Json endpoint_of(const engine::Container& container, const NetworkRecord& network, const Membership& membership,
                 Inventory& inventory);
std::string network_mode_of(const engine::Container& container, Inventory& inventory);
Strings command_line_of(const engine::Container& container, Inventory& inventory);

/// The bytes of the files that it has changed, or nothing if its backend cannot say.
std::optional<int64_t> changed_bytes_of(const engine::Container& container, engine::Engine& engine);
/// Adds SizeRw and SizeRootFs.
void add_sizes(Json& shown, const engine::Container& container, engine::Engine& engine);

}  // namespace berth::api::docker
