// SPDX-License-Identifier: Apache-2.0
// A daemon's own SQLite database: the store, with its key and its encryption.
#pragma once

#include "core/store/encryption.hpp"
#include "core/store/key_file.hpp"

namespace berth::store {

/// As open_sqlite_store(). The copy that a migration leaves is encrypted too.
Result<std::unique_ptr<Store>> open_database(const std::string& path, const KeyFile& key_file);
/// Its checks, changing nothing. It passes what this user may not read.
Result<> check_database(const std::string& path, const KeyFile& key_file);
/// Migrates a database that is no longer in use, if there is one, so that it holds nothing in the clear.
Result<> encrypt_retired_database(const std::string& path, const StoreKey& key);
/// Makes the copy that a migration left of schema 1 fit for the release that wrote it.
Result<> decrypt_database_copy(const std::string& path, const KeyFile& key_file);

}  // namespace berth::store
