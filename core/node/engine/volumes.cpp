#include "core/node/volumes.hpp"
#include "core/model/syntax/names.hpp"
#include "core/node/engine/node_engine.hpp"
#include "core/store/disk.hpp"

namespace berth::node {
namespace {

constexpr std::chrono::hours transfer_time{24};

/// Calls about one volume have its key, and so go one at a time.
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

  Result<> remove_data(const VolumeStatus& volume, bool /*force*/) override {
    engine_.system->let_removals_finish();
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
    // Again, since the upload may have taken long.
    const auto volumes = BERTH_TRY(list_volumes(node, volume.project, false));
    const auto found = std::ranges::find(volumes, volume.name, &VolumeStatus::name);
    const VolumeStatus& latest = found != volumes.end() ? *found : volume;
    if (found != volumes.end() && found->mounted)
      return fail(Status::conflict, "volume ", volume.name, " is mounted; stop its service first");
    const BackendStatus backend = BERTH_TRY(node.choose_backend({.backend = latest.backend, .features = {"volumes"}}));
    BERTH_TRY(node.call_backend(backend.name, operations::volume_import, key,
                                {{volume.project, volume.name}, std::move(tar)}, transfer_time));
    recount();
    return {};
  }

  Result<> export_data(const VolumeStatus& volume, const PieceSink& send) override {
    Pipe pipe = BERTH_TRY(make_pipe());
    auto packing = std::async(std::launch::async, [&, tar = std::move(pipe.write)]() mutable {
      return node.call_backend(volume.backend, operations::volume_export, volume_key(volume),
                               {{volume.project, volume.name}, std::move(tar)}, transfer_time);
    });
    auto sent = FileReader(pipe.read.get()).drain(send);
    pipe.read.reset();
    BERTH_TRY(packing.get());
    return sent;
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
