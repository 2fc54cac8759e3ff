// SPDX-License-Identifier: Apache-2.0
// Unpacks a layer's tar into a folder in overlayfs form.
//
// Unpacking needs no other layer, so all of an image's can run at once. What depends on the lower ones is noted, and
// done by finish_layer() in order.
#pragma once

#include <set>

#include "support/attributes.hpp"
#include "support/reader.hpp"

namespace berth::images {

/// Paths are relative to the layer's root, with no link on the way.
struct LayerNotes {
  std::map<std::string, Attributes> listed_folders;
  std::set<std::string> unlisted_folders;
  std::set<std::string> opaque_folders;
  std::set<std::string> whiteouts;
  StringMap links_to_lower;  ///< Hard links whose targets this layer does not hold.
};

/// A whole distribution's worth of packages has about a tenth of this.
inline constexpr size_t max_layer_entries = 5'000'000;
Result<> check_layer_size(int64_t bytes, int64_t max_bytes);

/// Reads up to the tar's end marker. Nothing is written outside `root`, whatever the tar holds.
Result<LayerNotes> unpack_layer(Reader& tar, int root, int64_t max_bytes);
/// Likewise for an administrator's own tar, which has no limits, and in which a name like .wh.x is only a name.
Result<LayerNotes> unpack_plain_tar(Reader& tar, int root);

/// `lowers` are finished layers, lowest first.
Result<> finish_layer(int root, const LayerNotes& notes, const Strings& lowers);

/// Leaves out the layers under one whose root is opaque, which overlayfs itself would still show.
Strings visible_layers(Strings layers);

}  // namespace berth::images
