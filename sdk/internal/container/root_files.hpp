// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "internal/container/root_changes.hpp"
#include "internal/container/root_holds.hpp"
#include "support/container/container_backend.hpp"
#include "support/container/lasting_roots.hpp"
#include "support/container/volumes.hpp"

namespace berth::container {

/// The operations on the files of lasting roots. Any thread.
class RootFiles {
 public:
  using FindRoot = std::function<Result<RunningRoot>(const Call&, const ProcessReply&)>;

  /// `folder` is one to mount things on, in private.
  RootFiles(Host host, std::string folder, const LastingRoots& roots, const Volumes& volumes, FindRoot find_root)
      : host_(host), folder_(std::move(folder)), roots_(roots), volumes_(volumes), find_root_(std::move(find_root)) {}

  Result<FileStatus> stat(const Call& call, const RootPath& request);
  Result<> read(const Call& call, const RootRead& request);
  Result<> write(const Call& call, const RootWrite& request);
  Result<RootChangesReply> changes(const Call& call, const RootAccess& request);
  Result<> diff(const Call& call, const RootDiff& request);

  RootHolds holds;

 private:
  enum class Purpose { read, read_without_mounts, write };
  /// In both of these the members go last first: the mounts, and then what keeps others from making them again.
  struct View {
    Fd lock;
    Fd root;
  };
  struct Visit {
    std::shared_ptr<const RootHold> hold;
    std::shared_ptr<const View> view;

    [[nodiscard]] int root() const { return view->root.get(); }
  };
  using SharedView = std::shared_ptr<const View>;

  Result<Visit> visit(const Call& call, const StartRequest& container, Purpose purpose);
  /// None if no instance is running in it.
  Result<SharedView> view_instance(const Call& call, const std::string& root, Purpose purpose) const;
  /// None while something else has it mounted.
  Result<SharedView> view_idle(const Call& call, const StartRequest& container, bool with_mounts);
  Result<ContainerPlan> plan_image(const Call& call, const StartRequest& container) const;
  Result<> compare(const Call& call, const StartRequest& container, const RootHold& hold, const ChangeSink& take) const;

  Host host_;
  std::string folder_;
  const LastingRoots& roots_;
  const Volumes& volumes_;
  FindRoot find_root_;
  std::mutex mutex_;
  /// By root, and whether it has the mounts. Calls that overlap share one.
  std::map<std::pair<std::string, bool>, std::weak_ptr<const View>> idle_views_;
};

}  // namespace berth::container
