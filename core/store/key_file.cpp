// SPDX-License-Identifier: Apache-2.0
#include "core/store/key_file.hpp"

#include "core/store/durable_file.hpp"
#include "support/files.hpp"

namespace berth::store {

KeyFile::KeyFile(const DaemonConfig& config) : path_(config.store_key_file) {
  constexpr std::string_view name = "/store.key";
  if (!path_.empty()) return;
  const char* credentials = std::getenv("CREDENTIALS_DIRECTORY");
  is_operators_ = credentials != nullptr && exists(cat(credentials, name));
  path_ = cat(is_operators_ ? credentials : config.data_dir, name);
}

Result<std::optional<StoreKey>> KeyFile::read() const {
  const auto text = read_file(path_);
  if (!text && text.error().system_code == ENOENT) return std::nullopt;
  if (!text) return text.error();
  return BERTH_TRY(StoreKey::parse(*text).within(path_));
}

Result<StoreKey> KeyFile::key_for(const std::optional<std::string>& id) const {
  if (!id && !exists(path_)) BERTH_TRY(create_file_once(path_, BERTH_TRY(StoreKey::generate()).text()));
  const auto key = BERTH_TRY(read());
  if (key && key->id() == id.value_or(key->id())) return *key;
  if (!id) return invalid(path_, " leads to no file");
  return invalid("the store is encrypted with the key ", *id, ", and ", path_,
                 key ? cat(" has the key ", key->id()) : " is missing",
                 "; the store was left untouched: put its key there, or name the key's file in store_key_file");
}

Result<> KeyFile::keep(const StoreKey& key) const {
  const auto own = BERTH_TRY(read());
  if (own && own->text() == key.text()) return {};
  if (own && is_operators_) return invalid(path_, " has the key ", own->id(), ", and the store's is ", key.id());
  if (own) BERTH_TRY(create_file_once(cat(path_, '.', own->id()), own->text()));
  return replace_file(path_, key.text());
}

}  // namespace berth::store
