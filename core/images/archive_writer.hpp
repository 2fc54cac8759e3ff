// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/images/images.hpp"

namespace berth::images {

/// Writes those records' images as a tar that is both an OCI archive and a `docker save` file. Each blob goes as it is
/// stored, so the images keep their digests. If one of them is missing, it fails before it has sent anything.
Result<> write_archive(Images& images, const std::vector<ImageRecord>& records, const PieceSink& send);

}  // namespace berth::images
