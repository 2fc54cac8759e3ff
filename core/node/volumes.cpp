#include "core/node/volumes.hpp"

#include "core/model/identity.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

bool names_volume(const ServiceRecord& service, const VolumeRef& volume) {
  if (service.removing || service.project != volume.project) return false;
  const Strings parts = split(volume.name, '@');
  if (parts.size() > 1) return parts[0] == service.name && parse_integer<int>(parts[1]) <= service.policy.replicas;
  const auto mounts = [&volume](const Version& version) {
    return std::any_of(version.spec.volumes.begin(), version.spec.volumes.end(),
                       [&](const auto& it) { return it.name == volume.name; });
  };
  return mounts(service.current) || (service.previous && mounts(*service.previous));
}

void mark_use(Node& node, std::vector<VolumeStatus>& volumes) {
  std::set<std::string> mounted;
  for (const InstanceRecord* instance : node.instances().unended())
    mounted.insert(instance->volumes.begin(), instance->volumes.end());
  for (VolumeStatus& volume : volumes) {
    volume.in_use = volume.mounted = mounted.contains(volume_key(volume));
    for (const auto& [key, service] : node.services().all()) volume.in_use |= names_volume(service.record, volume);
  }
}

}  // namespace

Result<std::vector<VolumeStatus>> list_volumes(Node& node, const std::string& project, bool sizes) {
  std::vector<VolumeStatus> volumes;
  for (const BackendStatus& backend : node.ask([&node] { return node.registry().statuses(); })) {
    if (!backend.loaded() || !contains(backend.operations, operations::volume_list.name)) continue;
    const auto reply = call_backend(node, backend.name, operations::volume_list, sizes ? " sizes" : " volumes", {sizes},
                                    backend.state == BackendState::unavailable ? 1s
                                    : sizes                                    ? 5min
                                                                               : 15s);
    // One that is away may still know what it holds, and then its volumes are not left behind unseen.
    if (!reply && backend.state == BackendState::unavailable) continue;
    if (!reply) return reply.error();
    for (const ListedVolume& volume : reply->volumes) {
      if (project.empty() || volume.project == project) volumes.push_back({volume, backend.name});
    }
  }
  return node.ask([&] {
    mark_use(node, volumes);
    return volumes;
  });
}

Result<VolumeStatus> find_volume(Node& node, const VolumeRef& volume) {
  auto found = BERTH_TRY(list_volumes(node, volume.project, false));
  std::erase_if(found, [&volume](const VolumeStatus& other) { return other.name != volume.name; });
  if (found.empty())
    return fail(Status::not_found, "there is no volume ", quote(volume.name), "; see `berth volume ls`");
  if (found.front().project != found.back().project)
    return invalid("several projects have a volume ", volume.name, "; pick one with -p");
  return found.front();
}

Result<> remove_volume(Node& node, const VolumeRef& volume, bool force) {
  const VolumeStatus found = BERTH_TRY(find_volume(node, volume));
  if (found.in_use && !force) {
    return fail(Status::conflict, "volume ", found.name, " is in use; remove its service first, or force it");
  }
  BERTH_TRY(
      call_backend(node, found.backend, operations::volume_remove, volume_key(found), {found.project, found.name}, 1h));
  return {};
}

Result<> import_volume(Node& node, VolumeTransfer transfer, const std::string& backend) {
  if (!is_project_name(transfer.project) || !is_volume_name(transfer.name))
    return invalid(quote(volume_key(transfer)), " is not a volume's name");
  const auto existing = find_volume(node, transfer);
  if (!existing && existing.error().status != Status::not_found) return existing.error();
  if (existing && existing->mounted)
    return fail(Status::conflict, "volume ", transfer.name, " is mounted; stop its service first");
  const Wish wish{.backend = existing ? existing->backend : backend, .features = {"volumes"}};
  const std::string chosen = BERTH_TRY(node.await<Result<LoadedBackend*>>([&](const auto& done) {
                               node.registry().choose(wish, done);
                             }))->manifest.name;
  const std::string key = volume_key(transfer);
  BERTH_TRY(call_backend(node, chosen, operations::volume_import, key, std::move(transfer), volume_transfer_time));
  return {};
}

}  // namespace berth
