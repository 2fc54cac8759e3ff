// SPDX-License-Identifier: Apache-2.0
// Each takes the path of the node's file.
#pragma once

#include "core/engine/backup.hpp"

namespace berth {

Result<> back_up_node(const std::string& path, const engine::BackupRequest& request);
Result<> restore_node(const std::string& path, const engine::BackupRequest& request);

}  // namespace berth
