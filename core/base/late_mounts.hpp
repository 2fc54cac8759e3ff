// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/result.hpp>

namespace berth {

/// Fails if `path` is missing or empty, and lies in a file system that /etc/fstab lists but that is not mounted yet.
/// Whatever was written there would land on the bare mount point, and be hidden later.
Result<> check_mounted(const std::string& path);

}  // namespace berth
