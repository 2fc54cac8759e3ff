// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <mutex>

#include "core/build/context/file_tree.hpp"

namespace berth::build {

/// Unpacked layers, as overlayfs would show them.
class LayerStack : public FileTree {
 public:
  /// Lowest first, and all visible.
  explicit LayerStack(const Strings& layers) : holders_{{"", {layers.rbegin(), layers.rend()}}} {}

  [[nodiscard]] Result<std::optional<FileEntry>> find(const std::string& path) const override;
  [[nodiscard]] Result<Strings> list(const std::string& folder) const override;

 private:
  /// The layers that have a part of a folder, highest first.
  [[nodiscard]] const Strings& holders_of(const std::string& folder) const;

  mutable std::recursive_mutex mutex_;
  mutable std::map<std::string, Strings> holders_;
};

}  // namespace berth::build
