// SPDX-License-Identifier: Apache-2.0
#include "core/store/encryption.hpp"

#include "core/model/record_kinds.hpp"
#include "support/text.hpp"

namespace berth::store {
namespace {

bool stays_plain(std::string_view kind) { return kind == record_kinds::audit; }

/// Without the prefix of an inner store, since a migration does not see that.
std::string name_of_record(std::string_view kind, std::string_view key) {
  return cat(kind.substr(kind.rfind('.') + 1), '/', key);
}

Result<> decrypt_in_place(const StoreKey& key, std::string_view kind, std::string_view name, std::string& value) {
  if (stays_plain(kind)) return {};
  value = BERTH_TRY(
      key.decrypt(name_of_record(kind, name), value).within("the stored ", kind, ' ', printable(name), " is damaged"));
  return {};
}

class EncryptingStore : public Store {
 public:
  EncryptingStore(std::unique_ptr<Store> inner, StoreKey key) : inner_(std::move(inner)), key_(std::move(key)) {}

  void write(Changes changes, Done done) override {
    inner_->write(encrypt_records(key_, std::move(changes)), std::move(done));
  }
  void write_lazily(Changes changes) override { inner_->write_lazily(encrypt_records(key_, std::move(changes))); }
  Result<Rows> read(std::string_view kind, const Range& range) override {
    Rows rows = BERTH_TRY(inner_->read(kind, range));
    for (auto& [name, value] : rows) BERTH_TRY(decrypt_in_place(key_, kind, name, value));
    return rows;
  }
  StoreHealth health() override { return inner_->health(); }
  Result<> close() override { return inner_->close(); }

 private:
  std::unique_ptr<Store> inner_;
  const StoreKey key_;
};

}  // namespace

Changes encrypt_records(const StoreKey& key, Changes records) {
  for (auto& [kind, name, value] : records) {
    if (value && !stays_plain(kind)) value = key.encrypt(name_of_record(kind, name), *value);
  }
  return records;
}

Result<Changes> decrypt_records(const StoreKey& key, Changes records) {
  for (auto& [kind, name, value] : records) {
    if (value) BERTH_TRY(decrypt_in_place(key, kind, name, *value));
  }
  return records;
}

std::optional<std::string> key_id_in(const Changes& records) {
  for (const Change& record : records) {
    if (auto id = record.value ? StoreKey::id_in(*record.value) : std::nullopt) return id;
  }
  return std::nullopt;
}

Migrations migrations_under(const StoreKey& key) {
  Migrations migrations = released_migrations();
  int from = 1;
  for (Migration& steps : migrations) {
    if (from++ > last_plain_schema)
      steps.insert(steps.begin(), [key](const Changes& records) { return decrypt_records(key, records); });
    steps.emplace_back([key](const Changes& records) { return encrypt_records(key, records); });
  }
  return migrations;
}

std::unique_ptr<Store> make_encrypting_store(std::unique_ptr<Store> inner, StoreKey key) {
  return std::make_unique<EncryptingStore>(std::move(inner), std::move(key));
}

}  // namespace berth::store
