// SPDX-License-Identifier: Apache-2.0
// A stage's files after one of its steps. It is an image with no name and no settings, so any backend can run it.
#pragma once

#include "core/images/derived_image.hpp"
#include "core/images/images.hpp"

namespace berth::build {

/// Its content stays on the disk for as long as it is held.
using Snapshot = images::ImageHandle;

/// The config blob of an image with those layers, and perhaps one more, before it has any settings or history.
Json bare_config(const std::string& platform, const std::vector<images::Layer>& layers,
                 const std::string& diff_id = {});

/// The layers must be here, and be held.
Result<Snapshot> snapshot_of(images::Images& images, const std::string& platform,
                             const std::vector<images::Layer>& layers);
/// It is on the disk, synced, when this returns. A layer with nothing in it gives `lower` again.
Result<Snapshot> add_layer(images::Images& images, const Snapshot& lower, const images::StreamWriter& write_layer);

/// Null unless all of it is here.
Snapshot find_snapshot(images::Images& images, const std::string& digest);

}  // namespace berth::build
