// SPDX-License-Identifier: Apache-2.0
#include "internal/container/root_files.hpp"

#include <sys/file.h>

#include "internal/container/root_view.hpp"
#include "internal/container/view_files.hpp"
#include "internal/tar/tar_stream.hpp"
#include "support/container/root.hpp"
#include "support/files.hpp"

namespace berth::container {

Result<ContainerPlan> RootFiles::plan_image(const Call& call, const StartRequest& container) const {
  ContainerPlan plan{container, folder_};
  BERTH_TRY(make_folders(folder_));
  plan.layers = BERTH_TRY(host_.call(services::image_layers, {container.image.digest}, call)).folders;
  return plan;
}

// A view of an instance keeps the overlay mounted after the keeper has let go of it and of the root's lock. So it has
// a lock of its own, on the writable layer.
Result<RootFiles::SharedView> RootFiles::view_instance(const Call& call, const std::string& root,
                                                       Purpose purpose) const {
  const std::string instance = roots_.last_instance(root);
  View view{open_file(cat(BERTH_TRY(roots_.folder_of(root)), '/', upper_folder), O_RDONLY).value_or({})};
  if (instance.empty() || ::flock(view.lock.get(), LOCK_SH | LOCK_NB) != 0) return nullptr;
  const auto process = host_.call(services::keeper_process, {instance}, call);
  const auto place = process ? find_root_(call, *process) : process.error();
  if (place && !place->sees_writes && purpose == Purpose::write)
    return fail(Status::unsupported, "this runtime keeps its own view of a running container's files; stop it first");
  auto tree =
      place ? view_running(place->mounts.get(), place->path, purpose != Purpose::read_without_mounts) : place.error();
  if (!tree && tree.error().status == Status::conflict) return nullptr;
  view.root = BERTH_TRY(std::move(tree));
  return std::make_shared<View>(std::move(view));
}

Result<RootFiles::SharedView> RootFiles::view_idle(const Call& call, const StartRequest& container, bool with_mounts) {
  const std::pair key(container.lasting_root, with_mounts);
  const std::string folder = BERTH_TRY(roots_.folder_of(container.lasting_root));
  const auto view = std::make_shared<View>();
  if (exists(folder)) {
    view->lock = BERTH_TRY(open_file(folder, O_RDONLY | O_DIRECTORY));
    if (::flock(view->lock.get(), LOCK_EX | LOCK_NB) != 0) {
      const std::lock_guard lock(mutex_);
      const auto found = idle_views_.find(key);
      return found != idle_views_.end() ? found->second.lock() : nullptr;
    }
    const auto layer = open_at(view->lock.get(), upper_folder, O_RDONLY);
    if (layer && ::flock(layer->get(), LOCK_EX | LOCK_NB) != 0) return nullptr;
  }
  ContainerPlan plan = BERTH_TRY(plan_image(call, container));
  if (view->lock) plan.lasting_folder = folder;
  for (const VolumeMount& volume : with_mounts ? container.volumes : std::vector<VolumeMount>())
    plan.volume_folders.push_back(BERTH_TRY(volumes_.ensure({volume.project, volume.name})));
  view->root = BERTH_TRY(view_stopped(std::move(plan), with_mounts));
  const std::lock_guard lock(mutex_);
  std::erase_if(idle_views_, [](const auto& it) { return it.second.expired(); });
  if (view->lock) idle_views_[key] = view;
  return view;
}

Result<RootFiles::Visit> RootFiles::visit(const Call& call, const StartRequest& container, Purpose purpose) {
  const std::string folder = BERTH_TRY(roots_.folder_of(container.lasting_root));
  Visit made;
  made.hold = BERTH_TRY(holds.take(container.lasting_root, RootUse::visit, call.deadline()));
  if (purpose == Purpose::write) BERTH_TRY(make_folders(folder));
  // An instance has the root mounted for a little longer than it runs.
  for (;;) {
    made.view = BERTH_TRY(view_idle(call, container, purpose != Purpose::read_without_mounts));
    if (!made.view) made.view = BERTH_TRY(view_instance(call, container.lasting_root, purpose));
    if (made.view) return made;
    BERTH_TRY(made.hold->check());
    BERTH_TRY(call.deadline().pause(std::chrono::milliseconds(2)).within("the root is still mounted"));
  }
}

Result<FileStatus> RootFiles::stat(const Call& call, const RootPath& request) {
  const Visit inside = BERTH_TRY(visit(call, request.container, Purpose::read));
  return stat_in_view(inside.root(), request.path);
}

Result<> RootFiles::read(const Call& call, const RootRead& request) {
  const Visit inside =
      BERTH_TRY(visit(call, request.container, request.without_mounts ? Purpose::read_without_mounts : Purpose::read));
  TarStream stream(request.tar.get(), call.deadline(), std::bind_front(&RootHold::check, inside.hold.get()));
  return read_from_view(inside.root(), request, stream.sink());
}

Result<> RootFiles::write(const Call& call, const RootWrite& request) {
  const Visit inside = BERTH_TRY(visit(call, request.container, Purpose::write));
  TarStream stream(request.tar.get(), call.deadline(), std::bind_front(&RootHold::check, inside.hold.get()));
  return write_to_view(inside.root(), request, stream);
}

Result<> RootFiles::compare(const Call& call, const StartRequest& container, const RootHold& hold,
                            const ChangeSink& take) const {
  const std::string layer = cat(BERTH_TRY(roots_.folder_of(container.lasting_root)), '/', upper_folder);
  if (!exists(layer)) return {};
  const Fd upper = BERTH_TRY(open_file(layer, O_PATH | O_DIRECTORY));
  const Fd image = BERTH_TRY(view_stopped(BERTH_TRY(plan_image(call, container)), false));
  const bool has_run = !roots_.last_instance(container.lasting_root).empty();
  return find_changes(upper.get(), image.get(), backend_paths(container, has_run, upper.get(), image.get()),
                      [&](const RootChange& change, int folder) -> Result<> {
                        BERTH_TRY(hold.check());
                        BERTH_TRY(call.deadline().pause({}));
                        return take(change, folder);
                      });
}

Result<RootChangesReply> RootFiles::changes(const Call& call, const RootAccess& request) {
  const auto hold = BERTH_TRY(holds.take(request.container.lasting_root, RootUse::compare, call.deadline()));
  RootChangesReply reply;
  BERTH_TRY(compare(call, request.container, *hold, [&reply](const RootChange& change, int /*folder*/) {
    reply.changes.push_back(change);
    return Result<>();
  }));
  return reply;
}

Result<> RootFiles::diff(const Call& call, const RootDiff& request) {
  const auto hold = BERTH_TRY(holds.take(request.container.lasting_root, RootUse::compare, call.deadline()));
  TarStream stream(request.tar.get(), call.deadline(), std::bind_front(&RootHold::check, hold.get()));
  return write_layer([&](const ChangeSink& take) { return compare(call, request.container, *hold, take); },
                     stream.sink());
}

}  // namespace berth::container
