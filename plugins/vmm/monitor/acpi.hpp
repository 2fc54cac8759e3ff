// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <string>

namespace berth::vmm {

/// Tables for a machine with no legacy hardware, to be put at layout::acpi. Distributions' kernels learn of processors
/// and virtio devices in no other way that needs no PCI bus.
std::string acpi_tables(int cpus, size_t devices);

}  // namespace berth::vmm
