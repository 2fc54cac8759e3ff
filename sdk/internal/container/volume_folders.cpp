// SPDX-License-Identifier: Apache-2.0
#include "internal/container/volume_folders.hpp"

#include <cstdlib>

#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

constexpr const char* scratch_name = ".scratch";

}  // namespace

Result<> sync_file_system(const std::string& path) {
  return ::syncfs(BERTH_TRY(open_file(path, O_RDONLY)).get()) == 0 ? Result<>() : cannot("sync ", path);
}

VolumeFolders::VolumeFolders(std::string root) : root_(std::move(root)) {
  (void)remove_tree(cat(root_, '/', scratch_name));
}

Result<std::string> VolumeFolders::path_of(const VolumeRef& volume) const {
  for (const std::string& name : {volume.project, volume.name}) {
    if (name.empty() || name.starts_with('.') || contains(name, '/')) return invalid(quote(name), " is not a name");
  }
  return cat(root_, '/', volume.project, '/', volume.name);
}

Result<> VolumeFolders::make_project_folder(const VolumeRef& volume) const {
  BERTH_TRY(make_folders(parent_of(BERTH_TRY(path_of(volume))), 0755));
  BERTH_TRY(sync_folder(root_));
  return sync_folder(parent_of(root_));
}

Result<std::vector<VolumeRef>> VolumeFolders::list() const {
  std::vector<VolumeRef> volumes;
  const Strings projects = exists(root_) ? BERTH_TRY(list_folder(root_)) : Strings{};
  for (const std::string& project : projects) {
    for (const std::string& name : list_folder(cat(root_, '/', project)).value_or({})) {
      if (path_of({project, name})) volumes.push_back({project, name});
    }
  }
  return volumes;
}

Result<std::string> VolumeFolders::scratch() const {
  std::string path = cat(root_, '/', scratch_name, "/XXXXXX");
  BERTH_TRY(make_folders(parent_of(path)));
  if (::mkdtemp(path.data()) == nullptr) return cannot("make the folder ", path);
  return path;
}

}  // namespace berth
