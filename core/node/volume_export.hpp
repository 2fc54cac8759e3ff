// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/engine/volume_api.hpp"
#include "core/node/node.hpp"

namespace berth::node {

/// A backend reads or writes a volume's tar at the pace of a client.
inline constexpr std::chrono::hours volume_transfer_time{24};

/// Sends a tar of the volume as it was at one moment, or fails before the tar's end. Instances that can write to it are
/// paused only while it is copied to the node's own disk. It blocks, so it is not for the loop's thread.
Result<> export_volume(Node& node, const VolumeStatus& volume, const engine::VolumeExport& request);

}  // namespace berth::node
