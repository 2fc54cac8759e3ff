// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/store/sqlite/sqlite.hpp"

namespace berth::store {

/// Opens a copy, in memory, of a database and its write-ahead log as they were at one moment. It takes no lock and
/// makes no file beside the database, so it works while another process has that to itself. Closing a file drops its
/// process's locks on it, so this process must not have the database open.
Result<Sqlite> open_live_copy(const std::string& path);

}  // namespace berth::store
