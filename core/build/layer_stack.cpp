// SPDX-License-Identifier: Apache-2.0
#include "core/build/layer_stack.hpp"

#include <sys/xattr.h>

#include <set>

#include "internal/tree_copy.hpp"
#include "support/files.hpp"

namespace berth::build {

const Strings& LayerStack::holders_of(const std::string& folder) const {
  const std::lock_guard lock(mutex_);
  if (const auto known = holders_.find(folder); known != holders_.end()) return known->second;
  Strings holders;
  for (const std::string& layer : holders_of(folder_above(folder))) {
    const std::string path = path_in(layer, folder);
    struct stat status {};
    if (::lstat(path.c_str(), &status) != 0) continue;
    if (!S_ISDIR(status.st_mode)) break;
    holders.push_back(layer);
    if (::lgetxattr(path.c_str(), opaque_xattr, nullptr, 0) > 0) break;
  }
  return holders_[folder] = std::move(holders);
}

Result<std::optional<FileEntry>> LayerStack::find(const std::string& path) const {
  for (const std::string& layer : holders_of(folder_above(path))) {
    auto entry = BERTH_TRY(read_entry(path_in(layer, path)));
    if (!entry) continue;
    const bool is_whiteout = S_ISCHR(entry->attributes.mode) && entry->attributes.device == 0;
    return is_whiteout ? std::nullopt : std::move(entry);
  }
  return ListedTree().find(path);
}

Result<Strings> LayerStack::list(const std::string& folder) const {
  std::set<std::string> names;
  for (const std::string& layer : holders_of(folder)) {
    for (std::string& name : BERTH_TRY(list_folder(path_in(layer, folder)))) names.insert(std::move(name));
  }
  return Strings(names.begin(), names.end());
}

}  // namespace berth::build
