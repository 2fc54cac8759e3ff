// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/volumes.hpp"

#include <sys/file.h>

#include "plugins/vmm/cache.hpp"
#include "plugins/vmm/channel/protocol.hpp"
#include "plugins/vmm/ext4.hpp"
#include "support/files.hpp"

namespace berth::vmm {

Result<Fd> Volumes::open(const VolumeRef& volume, int access) const {
  const std::string path = BERTH_TRY(folders_.path_of(volume));
  if (!exists(path)) return fail(Status::not_found, "there is no volume ", volume.name);
  Fd file = BERTH_TRY(open_file(path, access));
  if (::flock(file.get(), (access == O_RDONLY ? LOCK_SH : LOCK_EX) | LOCK_NB) == 0) return file;
  if (errno != EWOULDBLOCK) return cannot("lock ", path);
  return fail(Status::conflict, "volume ", volume.name,
              " is a disk that another VM has, and only readers can share one; stop that first");
}

Result<Fd> Volumes::mount(const VolumeRef& volume, bool read_only, const Deadline& deadline) const {
  if (exists(BERTH_TRY(folders_.path_of(volume)))) return open(volume, read_only ? O_RDONLY : O_RDWR);
  const auto made = import(volume, {}, deadline);
  if (!made && made.error().status != Status::conflict) return made.error();
  return open(volume);
}

Result<VolumeListReply> Volumes::list() const {
  VolumeListReply reply;
  for (const VolumeRef& volume : BERTH_TRY(folders_.list())) {
    struct stat status {};
    if (::stat(folders_.path_of(volume)->c_str(), &status) == 0)
      reply.volumes.push_back({volume, status.st_blocks * 512});
  }
  return reply;
}

Result<> Volumes::remove(const VolumeRef& volume) const {
  const std::string path = BERTH_TRY(folders_.path_of(volume));
  if (!exists(path)) return fail(Status::not_found, "there is no volume ", volume.name);
  BERTH_TRY(remove_tree(path));
  return sync_folder(parent_of(path));
}

Result<> Volumes::import(const VolumeRef& volume, const std::function<Result<>(const std::string&)>& write,
                         const Deadline& deadline) const {
  const std::string path = BERTH_TRY(folders_.path_of(volume));
  // The node never reads a file system that a guest has written, so it cannot tell that one is empty.
  if (exists(path)) return occupied(volume);
  const std::string temporary = BERTH_TRY(folders_.scratch());
  auto made = [&]() -> Result<> {
    BERTH_TRY(make_folders(temporary + "/files", 0755));
    if (write) BERTH_TRY(write(temporary + "/files"));
    BERTH_TRY(write_ext4(temporary + "/disk", {size_bytes_, true, {{disk_content, temporary + "/files"}}}, deadline));
    BERTH_TRY(folders_.make_project_folder(volume));
    auto published = Cache::publish(temporary + "/disk", path);
    return !published && published.error().system_code == EEXIST ? occupied(volume) : published;
  }();
  (void)remove_tree(temporary);
  return made;
}

}  // namespace berth::vmm
