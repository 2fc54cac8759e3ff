// SPDX-License-Identifier: Apache-2.0
// The networks and volumes of a node, or of a controller's whole cluster.
#pragma once

#include "core/model/catalog_records.hpp"
#include "core/model/service_state.hpp"

namespace berth::policy {

/// By key.
template <class Record>
using Records = std::map<std::string, Record>;

struct Catalog {
  Records<NetworkRecord> networks;
  Records<VolumeRecord> volumes;

  bool operator==(const Catalog&) const = default;
  /// With the built-in one.
  [[nodiscard]] Records<NetworkRecord> all_networks() const;
  /// With those of `held`, the keys of what backends hold, that have no record.
  [[nodiscard]] Records<VolumeRecord> all_volumes(const Strings& held) const;
};

/// All of a node's or a cluster's.
using ServiceRecords = std::vector<const ServiceRecord*>;
/// The keys of the services that are not being removed, and that have it in either of their versions.
Strings users_of(const NetworkRecord& network, const ServiceRecords& services);
Strings users_of(const VolumeRecord& volume, const ServiceRecords& services);

}  // namespace berth::policy
