#pragma once

#include <berth/result.hpp>

namespace berth::vmm {

/// Writes a cpio with the agent as /init, and the modules that a guest needs and this kernel has not built in. Without
/// the `modules` folder, it is taken to have them all.
Result<> write_initramfs(const std::string& path, const std::string& agent, const std::string& modules);

}  // namespace berth::vmm
