// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/model/settings/node_config.hpp"
#include "core/store/store_key.hpp"

namespace berth::store {

/// Where a daemon keeps its store's key: in the file that its settings name, or else in the systemd credential
/// `store.key`, or else in its data folder.
class KeyFile {
 public:
  explicit KeyFile(const DaemonConfig& config);

  [[nodiscard]] const std::string& path() const { return path_; }
  /// None if there is no such file.
  [[nodiscard]] Result<std::optional<StoreKey>> read() const;
  /// The key with the id that a store's records name. For a store with nothing encrypted any key will do, and one is
  /// made if there is none.
  [[nodiscard]] Result<StoreKey> key_for(const std::optional<std::string>& id) const;
  /// Takes this key on. Another one in the data folder is kept beside it; another one elsewhere is an error.
  [[nodiscard]] Result<> keep(const StoreKey& key) const;

 private:
  std::string path_;
  bool is_operators_ = true;
};

}  // namespace berth::store
