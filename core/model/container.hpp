// SPDX-License-Identifier: Apache-2.0
// Containers and their addresses, as a node stores them.
#pragma once

#include "core/model/addressing.hpp"
#include "core/model/workload.hpp"

namespace berth {

/// What `volumes_from` shares.
struct Mounts {
  std::vector<VolumeMount> volumes;
  std::vector<Bind> binds;
  std::vector<Bind> read_only_binds;

  void fields(auto& field) { BERTH_FIELDS(field.optional, volumes, binds, read_only_binds); }
};

/// A mount of the borrower's own comes before one with the same target.
void add_mounts(Sandbox& sandbox, const Mounts& lent, std::optional<bool> read_only);

/// What a replica keeps from one instance to the next. It is stored with its first instance, and erased after its root.
struct ContainerRecord {
  static constexpr std::string_view kind = record_kinds::container;

  std::string id;       ///< That of its first instance. Also its root's, and by default its host name.
  std::string service;  ///< A ServiceRecord's key.
  std::string backend;
  std::string image_digest;
  std::string address;
  std::string reach;      ///< What it has that a project's token may not, if anything.
  bool has_root = false;  ///< Its backend keeps, or may keep, a root for it.
  // Its first start fixes these.
  std::optional<Defaults> defaults;
  std::optional<Mounts> mounts;
  LinkAddresses addresses;  ///< All, unless it has only `address` and that is of the node's subnet.
  int64_t created_ms = 0;
  std::string address_owner;  ///< In place of `service`, in an AddressRecord.

  [[nodiscard]] LinkAddresses all_addresses() const { return spelt_out(address, addresses); }
  [[nodiscard]] const std::string& owner_of_addresses() const {
    return address_owner.empty() ? service : address_owner;
  }
  void fields(auto& field) {
    BERTH_FIELDS(field.required, id, service, backend);
    BERTH_FIELDS(field.optional, image_digest, address, reach, has_root, defaults, mounts, addresses, created_ms,
                 address_owner);
  }
};

/// An address, of this node or another, that a service's names have given or may give. It outlasts the container that
/// had it, and the service too.
struct AddressRecord {
  static constexpr std::string_view kind = record_kinds::address;

  std::string address;
  std::string service;
  int64_t used_ms = 0;  ///< When a container last took it or let it go.
  std::string subnet;   ///< As in LinkAddress.

  void fields(auto& field) {
    BERTH_FIELDS(field.required, address, service);
    BERTH_FIELDS(field.optional, used_ms, subnet);
  }
};

}  // namespace berth
