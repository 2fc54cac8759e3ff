// SPDX-License-Identifier: Apache-2.0
// Where things are in a guest's physical memory.
#pragma once

#include <cstddef>
#include <cstdint>

namespace berth::vmm::layout {

inline constexpr uint64_t gdt = 0x500;
inline constexpr uint64_t boot_parameters = 0x7000;
inline constexpr uint64_t stack_top = 0x9000;
inline constexpr uint64_t page_tables = 0x9000;  ///< Six pages.
inline constexpr uint64_t random_seed = 0x10000;
inline constexpr uint64_t command_line = 0x20000;
inline constexpr uint64_t conventional_end = 0x9fc00;
inline constexpr uint64_t acpi = 0xe0000;  ///< Where a kernel searches for it.
inline constexpr uint64_t extended_start = 0x100000;

inline constexpr uint64_t devices = 0xd0000000;  ///< A page for each.
inline constexpr uint64_t io_apic = 0xfec00000;
inline constexpr uint64_t local_apic = 0xfee00000;
inline constexpr uint64_t task_state = 0xfffbd000;  ///< Three pages that Intel's KVM needs.

constexpr uint64_t address_of_device(size_t index) { return devices + index * 4096; }
/// The I/O APIC has 24 pins. Past those, devices share.
constexpr uint32_t interrupt_of_device(size_t index) { return 5 + index % 19; }

}  // namespace berth::vmm::layout
