// SPDX-License-Identifier: Apache-2.0
#include "core/node/volumes.hpp"
#include "core/model/syntax/names.hpp"
#include "core/node/engine/node_engine.hpp"
#include "core/node/volume_export.hpp"
#include "core/store/disk.hpp"

namespace berth::node {
namespace {

class NodeVolumes : public engine::VolumeApi, NodeAccess {
 public:
  NodeVolumes(engine::Engine& engine, NodeAccess access) : engine::VolumeApi(engine), NodeAccess(access) {}

 private:
  Result<std::vector<VolumeStatus>> held(const std::string& project, const std::string& named, bool sizes) override {
    if (!named.empty() && !node.ask([&] { return selects(named, node.name()); }))
      return invalid("this is node ", node.id(), ", not ", quote(named));
    return list_volumes(node, project, sizes);
  }

  Result<Strings> held_keys() override { return keys_of(BERTH_TRY(list_volumes(node, {}, false))); }

  Work work() override {
    return {node.ask([this] { return jobs_by_volume(node); })};
  }

  /// As it is now.
  engine::KnownVolume look_at(VolumeStatus volume) {
    return node.ask([&] {
      mark_use(node, {&volume, 1});
      engine::KnownVolume known{{{volume.project, volume.name}}, {}, {volume}};
      known.users = policy::users_of(known.record, node.services().records());
      for (const InstanceRecord* instance : node.instances().unended()) {
        const ContainerRecord* container = node.containers().find(instance->container);
        if (container != nullptr && contains(instance->volumes, volume_key(volume)) &&
            !contains(known.users, container->service))
          known.users.push_back(container->service);
      }
      known.jobs = jobs_by_volume(node)[volume_key(volume)];
      return known;
    });
  }

  /// Every step that it takes for the import to succeed.
  std::string how_to_replace(const engine::KnownVolume& volume) {
    const bool in_cluster = member.has_controllers();
    const std::string where = in_cluster ? " --node " + node.id() : "";
    Strings steps;
    if (!volume.jobs.empty()) steps.push_back(cat("`berth abort ", join(volume.jobs, " "), '`'));
    for (const std::string& user : volume.users) {
      const auto [project, service] = cut(user, '/');
      steps.push_back(cat("`berth -p ", project, " stop ", service.value_or(""), '`'));
    }
    steps.push_back(cat("`berth -p ", volume.record.project, " volume rm",
                        volume.in_use() || in_cluster ? " --force" : "", where, ' ', volume.record.name, '`'));
    return cat("; to replace all that it holds, run ", join(steps, ", then "), ", then import it again",
               in_cluster ? " with" + where : "");
  }

  Result<> remove_data(const VolumeStatus& volume, bool force) override {
    engine_.system->let_removals_finish();
    const VolumeLock lock(node, volume_key(volume));
    if (!force) BERTH_TRY(look_at(volume).check_unused());
    BERTH_TRY(node.call_backend(volume.backend, operations::volume_remove, volume_key(volume),
                                {volume.project, volume.name}, std::chrono::hours(1)));
    recount();
    return {};
  }

  // The upload is spooled first. Through a pipe, a client that broke off could look like the end of the tar.
  Result<> import_data(const VolumeStatus& volume, const engine::Upload& upload) override {
    Reader& source = *BERTH_TRY(upload());
    Fd tar = BERTH_TRY(
        store::spool(node.images().scratch(), [&source](const PieceSink& take) { return source.drain(take); }));
    if (::lseek(tar.get(), 0, SEEK_CUR) == 0) return invalid("the tar is empty");
    ::lseek(tar.get(), 0, SEEK_SET);
    const std::string key = volume_key(volume);
    if (!is_project_name(volume.project) || !is_volume_name(volume.name))
      return invalid(quote(key), " is not a volume's name");
    const VolumeLock lock(node, key);
    // Again, since the upload may have taken long.
    const auto volumes = BERTH_TRY(list_volumes(node, volume.project, false));
    const auto found = std::ranges::find(volumes, volume.name, &VolumeStatus::name);
    const engine::KnownVolume latest = look_at(found != volumes.end() ? *found : volume);
    if (latest.data().mounted || !latest.jobs.empty()) {
      return fail(Status::conflict, "volume ", volume.name, " is in use",
                  found != volumes.end() ? how_to_replace(latest)
                  : latest.users.empty() ? " by work that has yet to start or end; see `berth jobs`"
                                         : cat(" by ", join(latest.users), "; stop that first"));
    }
    const BackendStatus backend =
        BERTH_TRY(node.choose_backend({.backend = latest.data().backend, .features = {"volumes"}}));
    const auto imported = node.call_backend(backend.name, operations::volume_import, key,
                                            {{volume.project, volume.name}, std::move(tar)}, volume_transfer_time);
    if (!imported && imported.error().status == Status::conflict && found != volumes.end())
      return fail(Status::conflict, imported.error().message, how_to_replace(latest));
    BERTH_TRY(imported);
    recount();
    return {};
  }

  Result<> export_data(const VolumeStatus& volume, const engine::VolumeExport& request) override {
    return export_volume(node, volume, request);
  }

  /// So that a controller which asks next is told of the change.
  void recount() {
    node.await<bool>([this](const auto& done) {
      VolumeInventory& inventory = member.runner().volumes();
      inventory.begun() ? inventory.recount([done] { done(true); }) : done(true);
    });
  }
};

}  // namespace

std::unique_ptr<engine::VolumeApi> make_volume_api(engine::Engine& engine, NodeAccess access) {
  return std::make_unique<NodeVolumes>(engine, access);
}

}  // namespace berth::node
