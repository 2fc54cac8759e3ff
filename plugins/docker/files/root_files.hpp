// SPDX-License-Identifier: Apache-2.0
// The files of lasting roots.
//
// The engine fixes a container's command, environment and network when it makes it, and those are known only at a
// start. So until its first one a root is a draft: a container that never runs, and has only the image and the mounts.
// That start copies the draft's changes into the container that it makes.
#pragma once

#include "plugins/docker/containers/roots.hpp"
#include "plugins/docker/files/container_archive.hpp"
#include "plugins/docker/volumes.hpp"

namespace berth::docker {

struct RootFileParts {
  Engine& engine;
  Owner owner;
  InstanceFiles& files;
  Images& images;
  Volumes& volumes;
  Roots& roots;
  std::string scratch;  ///< A folder for nameless files.
  bool local = false;
};

/// Any thread.
class RootFiles : RootFileParts {
 public:
  explicit RootFiles(RootFileParts parts) : RootFileParts(std::move(parts)) {}

  Result<FileStatus> stat(const Call& call, const RootPath& request);
  Result<> read(const Call& call, const RootRead& request);
  Result<> write(const Call& call, const RootWrite& request);
  Result<RootChangesReply> changes(const Call& call, const RootAccess& request);
  Result<> diff(const Call& call, const RootDiff& request);

  /// To the new container of a root's first start. False if the root has no draft.
  Result<bool> carry_draft_over(const StartRequest& request, const std::string& container, const Deadline& deadline);

 private:
  /// What to do about a root that has no container.
  enum class IfAbsent { skip, borrow_draft, make_draft };
  using Use = std::function<Result<>(ContainerArchive& archive)>;

  Result<> visit(const Call& call, const StartRequest& container, IfAbsent if_absent, const Use& use);
  /// The engine answers nothing about a container while a tar of it is on its way. So these two pass one through a
  /// file, and the engine never waits for a client.
  Result<> send_tar(const Call& call, int to, const std::function<Result<>(TarWriter&)>& fill) const;
  Result<SharedFd> receive_tar(const Call& call, const SharedFd& from) const;
  Result<std::string> make_draft(const Call& call, const StartRequest& container, const std::string& name);
};

}  // namespace berth::docker
