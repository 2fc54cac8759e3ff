// SPDX-License-Identifier: Apache-2.0
// systemd's journal, to which a keeper can copy a workload's output.
#pragma once

#include "support/files.hpp"

namespace berth {

inline constexpr std::string_view journal_socket = "/run/systemd/journal/socket";

/// Whether a backend that passes `journal` on to its keepers can offer that feature.
inline bool has_journal() { return exists(std::string(journal_socket)); }

}  // namespace berth
