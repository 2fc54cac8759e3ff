// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <string_view>

namespace berth::vmm {

/// Plays a guest that does what these bytes say to a device, the serial port or the channel. It aborts if a disk grows.
/// Returns how many times a device finished some work.
int play_hostile_guest(std::string_view script);

}  // namespace berth::vmm
