// SPDX-License-Identifier: Apache-2.0
// What the restores of berthd and berth-controller share.
#pragma once

#include "core/engine/backup.hpp"

namespace berth {

/// Fails unless there is no such database, or it has only the kinds that a daemon writes by being started.
Result<> expect_unused(const std::string& database, std::initializer_list<std::string_view> kinds);
/// Puts the records in the place of a database that is unused.
Result<> fill_database(const std::string& database, const DaemonConfig& config, const store::Changes& records);
/// Lines about the tokens that stay suspended, if any do. With `by_file`, the data folder can confirm them.
std::string report_tokens(const engine::Restored& restored, const DaemonConfig& config, bool by_file);

}  // namespace berth
