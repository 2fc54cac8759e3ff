// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <set>

#include "plugins/docker/images.hpp"

namespace berth::docker {

/// Volumes in the engine. Any thread.
///
/// Each has a note in a folder of ours, so that they can be listed while the engine is away. The note of one that is
/// being imported is not empty, and such a volume is never used.
class Volumes {
 public:
  Volumes(Host host, Engine& engine, Images& images, Owner owner, std::string folder, bool local)
      : host_(host),
        engine_(engine),
        images_(images),
        owner_(std::move(owner)),
        folder_(std::move(folder)),
        local_(local) {}

  Result<> open();
  /// Makes those that are missing. Keep the result while creating the container: the engine then fills empty volumes
  /// from the image, and fails if it does so twice at once.
  Result<Turn> ensure(const std::vector<VolumeMount>& mounts, const Deadline& deadline);
  Result<VolumeListReply> list(bool sizes, const Deadline& deadline);
  Result<> remove(const VolumeRef& volume, const Deadline& deadline);
  Result<> import_tar(const Call& call, const VolumeTransfer& transfer);
  Result<> export_tar(const Call& call, const VolumeTransfer& transfer);

 private:
  [[nodiscard]] std::string name_of(const VolumeRef& volume) const {
    return owner_.name_in(volume.project, volume.name);
  }
  [[nodiscard]] std::string note_of(const VolumeRef& volume) const;
  [[nodiscard]] bool is_unfinished(const VolumeRef& volume) const;
  [[nodiscard]] VolumeListReply noted() const;
  /// Returns the folder with its files if that is on this machine, and else nothing. The engine's own tars fill in
  /// holes, and silently leave out what it cannot read.
  Result<std::string> find(const VolumeRef& volume, const Deadline& deadline);
  Result<> create(const VolumeRef& volume, const Deadline& deadline);
  Result<> undo_unfinished(const VolumeRef& volume, const Deadline& deadline);
  /// The engine reads and writes a volume only through a container. `use` gets the path of that one's archive.
  Result<> through_container(const VolumeRef& volume, const Deadline& deadline,
                             const std::function<Result<>(const std::string&)>& use);
  Result<> remove_container(const VolumeRef& volume, const Deadline& deadline);
  /// Removes the containers of lasting roots that have it, unless an instance has one of them.
  Result<> remove_idle_roots(const VolumeRef& volume, const Deadline& deadline);
  /// Gives `read` a pipe with a tar of the folder.
  Result<> with_tar_of(const Call& call, const std::string& folder,
                       const std::function<Result<>(SharedFd)>& read) const;
  Result<> while_unfinished(const VolumeRef& volume, const Deadline& deadline, const std::function<Result<>()>& write);
  Result<> fill(const Call& call, const VolumeRef& volume, const std::string& staged);

  Host host_;
  Engine& engine_;
  Images& images_;
  Owner owner_;
  std::string folder_;
  bool local_;
  std::timed_mutex seeding_;
  std::mutex mutex_;
  std::set<std::string> importing_;
};

}  // namespace berth::docker
