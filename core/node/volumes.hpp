// Volumes across every backend. These block, so they are not for the loop's thread.
#pragma once

#include "core/node/node.hpp"

namespace berth {

struct VolumeStatus : ListedVolume {
  std::string backend;
  bool in_use = false;   ///< It is a replica's own, or an instance has it. In the API, also if a service names it.
  bool mounted = false;  ///< An instance has it.
  std::string node;

  void fields(auto& field) {
    VolumeRef::fields(field);
    field.always("backend", backend);
    field.always("in_use", in_use);
    field.always("mounted", mounted);
    field.always("bytes", bytes);
    field.always("node", node);
  }
};

/// Of the backends that are ready. An empty project means all.
Result<std::vector<VolumeStatus>> list_volumes(Node& node, const std::string& project, bool sizes);
Strings keys_of(const std::vector<VolumeStatus>& volumes);
Result<VolumeStatus> find_volume(Node& node, const VolumeRef& volume);

Result<> import_volume(Node& node, VolumeTransfer transfer, const std::string& backend);

/// Calls about one volume go one at a time.
inline std::string volume_key(const VolumeRef& volume) { return cat(volume.project, '/', volume.name); }
inline constexpr std::chrono::hours volume_transfer_time{24};

}  // namespace berth
