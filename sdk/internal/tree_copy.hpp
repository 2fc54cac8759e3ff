// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/result.hpp>

namespace berth {

/// How overlayfs marks a folder that hides the same folder in lower layers.
inline constexpr const char* opaque_xattr = "trusted.overlay.opaque";

/// Copies what is in one folder into another, with attributes and hard links, following no link. A folder over a folder
/// keeps the contents, and any other collision replaces. overlayfs whiteouts and opaque folders in `from` take effect
/// instead of being copied, so copying layers lowest first flattens them.
Result<> copy_tree(int from, int to);

/// Copies one entry that is not a folder.
Result<> copy_entry(int from, const std::string& name, int to, const std::string& new_name);

}  // namespace berth
