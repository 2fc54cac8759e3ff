// SPDX-License-Identifier: Apache-2.0
// The archives that a guest boots from.
#pragma once

#include "support/reader.hpp"

namespace berth::vmm {

/// Passes on the data, decompressed if it is in a format that kernels and their modules come in.
Result<> unpack(std::string_view packed, const PieceSink& take);

/// Writes a cpio with the agent as /init, and the modules that a guest needs and this kernel has not built in. Without
/// the `modules` folder, it is taken to have them all.
Result<> write_initramfs(const std::string& path, const std::string& agent, const std::string& modules);

}  // namespace berth::vmm
