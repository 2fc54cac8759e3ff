// SPDX-License-Identifier: Apache-2.0
// What commands other than `apply` do to the records of networks and volumes. All of it is pure.
#pragma once

#include "core/policy/resources/catalog.hpp"

namespace berth::policy {

// With no project, the new one belongs to none, and `spec.name` is its full name.
Result<NetworkRecord> create_network(Catalog& catalog, const std::string& project, const NetworkSpec& spec);
/// As on Docker, one that exists is returned as it is. `held` are the keys of what backends hold.
Result<VolumeRecord> create_volume(Catalog& catalog, const Strings& held, const std::string& project,
                                   const VolumeSpec& spec);
/// Lets other projects find it by its name in its own, unless another has that name.
void share_name(Catalog& catalog, const Strings& held, const std::string& key);

/// By its full name, or its name in its project. An empty project means any. With `any_full_name`, a name that the
/// project lacks may be the full name of another's volume.
Result<VolumeRecord> pick_volume(const Records<VolumeRecord>& volumes, const std::string& project,
                                 const std::string& name, bool any_full_name = false);
/// As create_volume(), for a volume of the project that all others know by the same name.
Result<VolumeRecord> create_shared_volume(Catalog& catalog, const Strings& held, const std::string& project,
                                          const VolumeSpec& spec);

Result<> remove_network(Catalog& catalog, const ServiceRecords& services, const std::string& project,
                        const std::string& name);
/// Those that the project declared, and that no service is on.
void remove_unused_networks(Catalog& catalog, const ServiceRecords& services, const std::string& project);
/// Whether `down -v` is to remove it. `in_file` are the full names of the file's volumes that are not external.
bool goes_with_project(const VolumeRecord& volume, const std::string& project, const std::optional<Strings>& in_file);

}  // namespace berth::policy
