// SPDX-License-Identifier: Apache-2.0
#include "support/container/volumes.hpp"

#include <fts.h>

#include "internal/container/volume_folders.hpp"
#include "internal/failpoint.hpp"
#include "support/container/volume_seed.hpp"
#include "support/files.hpp"

namespace berth::container {
namespace {

int64_t disk_use(std::string folder) {
  const std::array<char*, 2> roots{folder.data(), nullptr};
  const std::unique_ptr<FTS, int (*)(FTS*)> walk(::fts_open(roots.data(), FTS_PHYSICAL | FTS_NOCHDIR, nullptr),
                                                 ::fts_close);
  int64_t bytes = 0;
  while (const FTSENT* entry = walk ? ::fts_read(walk.get()) : nullptr) {
    if (entry->fts_info == FTS_F) bytes += entry->fts_statp->st_blocks * 512;
  }
  return bytes;
}

}  // namespace

Volumes::Volumes(std::string folder) : folders_(std::make_shared<VolumeFolders>(std::move(folder))) {}

Result<std::string> Volumes::ensure(const VolumeRef& volume) const {
  std::string folder = BERTH_TRY(folders_->path_of(volume));
  if (failpoint("emptied_volume")) (void)remove_tree(folder);
  if (content_of(volume)) return folder;
  BERTH_TRY(folders_->make_project_folder(volume));
  BERTH_TRY(make_folders(cat(folder, '/', volume_content), 0755));
  for (const std::string& made : {folder, parent_of(folder)}) BERTH_TRY(sync_folder(made));
  return folder;
}

Result<std::string> Volumes::content_of(const VolumeRef& volume) const {
  std::string content = cat(BERTH_TRY(folders_->path_of(volume)), '/', volume_content);
  if (!exists(content)) return fail(Status::not_found, "there is no volume ", volume.name);
  return content;
}

Result<VolumeListReply> Volumes::list(bool sizes) const {
  VolumeListReply reply;
  for (const VolumeRef& volume : BERTH_TRY(folders_->list())) {
    const auto content = content_of(volume);
    if (content) reply.volumes.push_back({volume, sizes ? std::optional(disk_use(*content)) : std::nullopt});
  }
  return reply;
}

// It is renamed away first, so that half a volume is never taken for a whole one.
Result<> Volumes::remove(const VolumeRef& volume) const {
  const std::string folder = parent_of(BERTH_TRY(content_of(volume)));
  const auto doomed = folders_->scratch();
  if (!doomed) return remove_tree(folder);  // The disk is full, and this is the cure.
  BERTH_TRY(rename_file(folder, *doomed));
  BERTH_TRY(sync_folder(parent_of(folder)));
  return remove_tree(*doomed);
}

Result<> Volumes::import(const Host& host, const Call& call, const VolumeTransfer& volume) const {
  if (const auto content = content_of(volume); content && !BERTH_TRY(list_folder(*content)).empty())
    return occupied(volume);
  const std::string temporary = BERTH_TRY(folders_->scratch());
  auto filled = [&]() -> Result<> {
    BERTH_TRY(host.call(services::archive_unpack, {temporary, volume.tar}, call));
    if (!failpoint("unsynced_volume")) BERTH_TRY(sync_file_system(temporary));
    const std::string folder = BERTH_TRY(ensure(volume));
    const auto renamed = rename_file(temporary, cat(folder, '/', volume_content));
    if (!renamed) return renamed.error().system_code == ENOTEMPTY ? occupied(volume) : renamed.error();
    return sync_folder(folder);
  }();
  (void)remove_tree(temporary);
  return filled;
}

}  // namespace berth::container
