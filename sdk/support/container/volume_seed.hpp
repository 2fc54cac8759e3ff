// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/result.hpp>

namespace berth::container {

/// A volume's folder holds its content in this one, beside the backend's own notes.
inline constexpr const char* volume_content = "data";

/// If the volume in `folder` is empty, gives it the content, owner and mode of `target` in the image at `image_root`.
/// A copy that was interrupted is finished, and replicas that start together take turns.
Result<> seed_volume(const std::string& folder, const std::string& image_root, const std::string& target);

/// Likewise for a folder that is not a whole volume. Does nothing to a file.
Result<> seed_folder(const std::string& folder, const std::string& image_root, const std::string& target);

}  // namespace berth::container
