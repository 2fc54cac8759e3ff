#include "plugins/vmm/volumes.hpp"

#include <sys/file.h>

#include "plugins/vmm/cache.hpp"
#include "plugins/vmm/channel/protocol.hpp"
#include "plugins/vmm/ext4.hpp"
#include "support/files.hpp"

namespace berth::vmm {

Volumes::Volumes(std::string folder, int64_t size_bytes) : folders_(std::move(folder)), size_bytes_(size_bytes) {}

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
  const auto made = import(
      volume, [](const std::string& /*folder*/) { return Result<>(); }, deadline);
  if (!made && made.error().status != Status::conflict) return made.error();
  return open(volume);
}

Result<VolumeListReply> Volumes::list() const {
  VolumeListReply reply;
  const auto volumes = BERTH_TRY(folders_.list());
  for (const VolumeRef& volume : volumes) {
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
  const Error occupied = fail(Status::conflict, "volume ", volume.name, " already has data; remove it first");
  if (exists(path)) return occupied;
  const std::string draft = BERTH_TRY(folders_.scratch());
  auto made = [&]() -> Result<> {
    BERTH_TRY(make_folders(draft + "/files", 0755));
    BERTH_TRY(write(draft + "/files"));
    BERTH_TRY(write_ext4(draft + "/disk", {size_bytes_, true, {{disk_content, draft + "/files"}}}, deadline));
    BERTH_TRY(folders_.make_project_folder(volume));
    auto published = Cache::publish(draft + "/disk", path);
    return !published && published.error().system_code == EEXIST ? occupied : published;
  }();
  (void)remove_tree(draft);
  return made;
}

}  // namespace berth::vmm
