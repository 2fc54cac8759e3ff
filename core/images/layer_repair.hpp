// SPDX-License-Identifier: Apache-2.0
// Finds and undoes damage to an unpacked layer.
#pragma once

#include <berth/result.hpp>

namespace berth::images {

/// A digest of every name in a layer, with its type, mode and owner, and a file's size and time. It reads no file's
/// contents, and is the same each time that the layer is unpacked.
Result<std::string> stamp_of(const std::string& layer);

/// Makes `layer` equal to `sound`, a fresh copy, by moving over the entries that differ. The others are not touched,
/// since containers may be running on them. Returns whether any differed.
Result<bool> repair_layer(const std::string& layer, const std::string& sound);

}  // namespace berth::images
