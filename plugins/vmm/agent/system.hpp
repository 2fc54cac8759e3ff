// SPDX-License-Identifier: Apache-2.0
// The guest around the workload's container.
#pragma once

#include "plugins/vmm/channel/protocol.hpp"

namespace berth::vmm {

/// Mounts the kernel's file systems, and loads the initramfs's modules.
Result<> bring_up_system();
Result<Fd> open_channel();

/// Returns the mount point.
Result<std::string> mount_disk(size_t index, bool read_only, const char* options = "");
/// Writes out a disk's data, and leaves its file system clean.
Result<> put_away_disk(const std::string& mount_point);

/// To the serial console, whose last lines the node shows when a guest fails.
void print_to_console(std::string_view line);

}  // namespace berth::vmm
