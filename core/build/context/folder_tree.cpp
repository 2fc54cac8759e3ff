// SPDX-License-Identifier: Apache-2.0
#include "core/build/context/folder_tree.hpp"

#include "support/files.hpp"

namespace berth::build {

Result<std::optional<FileEntry>> FolderTree::find(const std::string& path) const {
  const bool is_excluded = !path.empty() && filter_.excludes(path);
  if (is_excluded && !filter_.may_admit_below(path)) return std::nullopt;
  auto entry = BERTH_TRY(read_entry(cat(folder_, '/', path.empty() ? "." : path)));
  if (!entry || S_ISSOCK(entry->attributes.mode) || (is_excluded && !entry->is_folder())) return std::nullopt;
  if (owners_ == Owners::root) entry->attributes.uid = entry->attributes.gid = 0;
  if (!is_excluded || filter_.names_below(path)) return entry;
  // A folder that is left out is still there if something in it is let in again.
  for (const std::string& name : BERTH_TRY(list(path)))
    if (BERTH_TRY(find(path_in(path, name)))) return entry;
  return std::nullopt;
}

Result<Strings> FolderTree::list(const std::string& folder) const { return list_folder(cat(folder_, '/', folder)); }

Result<std::shared_ptr<const FileTree>> context_in(const std::string& folder, const std::string& own_ignore_file) {
  const auto shared = BERTH_TRY(follow(FolderTree(folder, FolderTree::Owners::root), ".dockerignore")).entry;
  PathFilter filter;
  if (!own_ignore_file.empty() && exists(own_ignore_file)) {
    filter = BERTH_TRY(PathFilter::from_ignore_file(BERTH_TRY(read_file(own_ignore_file)), own_ignore_file));
  } else if (shared && shared->is_file()) {
    filter = BERTH_TRY(PathFilter::from_ignore_file(BERTH_TRY(read_file(shared->file)), ".dockerignore"));
  }
  return std::make_shared<FolderTree>(folder, FolderTree::Owners::root, std::move(filter));
}

std::string usual_dockerfile_in(const std::string& folder) {
  for (const char* name : {"Dockerfile", "dockerfile", "Containerfile"})
    if (exists(cat(folder, '/', name))) return name;
  return "Dockerfile";
}

}  // namespace berth::build
