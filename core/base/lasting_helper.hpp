// SPDX-License-Identifier: Apache-2.0
// Helpers that outlive berthd, such as the resolver: what one is given, and what it does first.
#pragma once

#include <berth/start.hpp>

namespace berth::lasting_helper {

/// The socket on which daemons connect, which is FOLDER/socket.
inline constexpr int listener_fd = 3;
inline constexpr int folder_fd = 4;

/// The inode of the calling thread's.
int64_t network_namespace();

/// Takes all the descriptors that it may, and becomes that user, or `nobody` if the machine has none such. It keeps
/// only the capability that is named, if any.
Result<> drop_privileges(const std::string& user, std::optional<int> kept = {});

/// Whether the node's data has been deleted, so that no daemon will come again.
bool is_abandoned();

}  // namespace berth::lasting_helper
