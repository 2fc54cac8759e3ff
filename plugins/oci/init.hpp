// SPDX-License-Identifier: Apache-2.0
// How berth-oci-init is called.
#pragma once

#include <csignal>

namespace berth::oci {

/// Before a command, in place of "--": `hang_up_signal` then kills the command's process group.
inline constexpr const char* visit_option = "--visit";
inline constexpr int hang_up_signal = SIGPWR;

/// By itself. The init writes `trial_file`, and prints its kernel's release and those of the next two that are true.
inline constexpr const char* trial_option = "--trial";
inline constexpr const char* trial_file = "/written";
inline constexpr const char* trial_alone = "alone";
inline constexpr const char* trial_filtered = "filtered";
inline constexpr const char* trial_kept = "kept";

}  // namespace berth::oci
