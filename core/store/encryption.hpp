// SPDX-License-Identifier: Apache-2.0
// The layer above SQLite and etcd that encrypts whole values. Kinds and keys stay in the clear, and so does the audit
// log, which is signed and holds no secret. The values of schema 1 are not encrypted.
#pragma once

#include "core/store/migrations.hpp"
#include "core/store/store_key.hpp"

namespace berth::store {

inline constexpr int last_plain_schema = 1;

Changes encrypt_records(const StoreKey& key, Changes records);
Result<Changes> decrypt_records(const StoreKey& key, Changes records);
/// The id of the key that the records are encrypted with. None if no record is.
std::optional<std::string> key_id_in(const Changes& records);

/// The released migrations, for records as they rest. Their steps see plain values.
Migrations migrations_under(const StoreKey& key);
/// It refuses a value that is not encrypted with this key, so whoever lacks the key cannot forge a record either.
std::unique_ptr<Store> make_encrypting_store(std::unique_ptr<Store> inner, StoreKey key);

}  // namespace berth::store
