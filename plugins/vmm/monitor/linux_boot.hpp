// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/result.hpp>

#include "plugins/vmm/devices/guest_memory.hpp"

namespace berth::vmm {

/// Loads a bzImage or an ELF vmlinux, with all that the 64-bit boot protocol asks for. Returns the entry point.
Result<uint64_t> load_linux(const GuestMemory& memory, int kernel, int initramfs, const std::string& arguments);

}  // namespace berth::vmm
