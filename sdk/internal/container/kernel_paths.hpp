// SPDX-License-Identifier: Apache-2.0
// What a container that is not privileged may not read or write of the kernel's file systems, as on Docker.
#pragma once

#include <array>
#include <cstdint>

namespace berth::container {

inline constexpr std::array masked_in_proc{
    "/proc/acpi",          "/proc/asound",      "/proc/interrupts", "/proc/kcore",      "/proc/keys",
    "/proc/latency_stats", "/proc/sched_debug", "/proc/scsi",       "/proc/timer_list", "/proc/timer_stats"};
inline constexpr std::array masked_in_sys{"/sys/firmware", "/sys/devices/virtual/powercap"};
inline constexpr std::array read_only_in_proc{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"};

inline constexpr int64_t default_shm_bytes = int64_t{64} << 20;

}  // namespace berth::container
