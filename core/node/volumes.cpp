// SPDX-License-Identifier: Apache-2.0
#include "core/node/volumes.hpp"

#include <thread>

namespace berth::node {

using namespace std::chrono_literals;

void mark_use(Node& node, std::span<VolumeStatus> volumes) {
  std::set<std::string> mounted;
  for (const InstanceRecord* instance : node.instances().unended())
    mounted.insert(instance->volumes.begin(), instance->volumes.end());
  std::set<std::string> held;
  for (const auto& [id, container] : node.containers().all()) {
    for (const VolumeMount& volume : container.mounts.value_or(Mounts{}).volumes)
      held.insert(volume_key({volume.project, volume.name}));
  }
  // A container whose mounts are not on record has all of its replica's anonymous volumes.
  Strings prefixes;
  for (const auto& [key, service] : node.services().all()) {
    for (const policy::Replica& replica : service.replicas) {
      const ContainerRecord* container = node.containers().find(replica.container);
      if (container != nullptr && !container->mounts) prefixes.push_back(cat(key, '@', replica.replica, '@'));
    }
  }
  for (VolumeStatus& volume : volumes) {
    const std::string name = volume_key(volume);
    // Nothing says which volumes a stray has.
    const bool maybe = node.parts().strays.any_runs_on(volume.backend);
    volume.mounted = maybe || mounted.contains(name) || node.instances().volume_locks().is_claimed(name);
    volume.in_use = volume.mounted || held.contains(name) ||
                    std::ranges::any_of(prefixes, [&name](auto& it) { return name.starts_with(it); });
  }
}

std::map<std::string, Strings> jobs_by_volume(Node& node) {
  std::map<std::string, Strings> mounted;
  for (const InstanceRecord* instance : node.instances().unended()) mounted[instance->id] = instance->volumes;
  std::map<std::string, Strings> jobs;
  for (const auto& [id, entry] : node.jobs().table.all()) {
    if (entry.job.ended()) continue;
    const Strings volumes =
        entry.pending ? named_volumes(entry.job.project, entry.pending->spec) : mounted[entry.job.instance];
    for (const std::string& key : std::set(volumes.begin(), volumes.end())) jobs[key].push_back(id);
  }
  return jobs;
}

VolumeLock::VolumeLock(Node& node, std::string key) : node_(node), key_(std::move(key)) {
  while (!node.ask([this] { return node_.instances().volume_locks().try_lock({key_}); }))
    std::this_thread::sleep_for(20ms);
}

VolumeLock::~VolumeLock() {
  node_.loop().post([&node = node_, key = key_] { node.instances().volume_locks().unlock(key); });
}

namespace {

/// `needed` says whether the listing is of no use without that backend's answer.
Result<std::vector<VolumeStatus>> ask_backends(Node& node, const std::string& project, bool sizes,
                                               const std::function<bool(const std::string&)>& needed) {
  std::vector<VolumeStatus> volumes;
  for (const BackendStatus& backend : node.ask([&node] { return node.registry().statuses(); })) {
    if (!backend.loaded() || !contains(backend.operations, operations::volume_list.name)) continue;
    const auto reply =
        node.call_backend(backend.name, operations::volume_list, sizes ? " sizes" : " volumes", {sizes},
                          backend.state == BackendState::unavailable || (backend.failing && !needed(backend.name)) ? 1s
                          : sizes ? 5min
                                  : 15s);
    // One that is away may still know what it holds, and then its volumes are not left behind unseen.
    if (!reply && backend.state == BackendState::unavailable) continue;
    if (!reply && (backend.failing || is_backend_fault(reply.error())) && !needed(backend.name)) continue;
    if (!reply) return reply.error();
    for (const ListedVolume& volume : reply->volumes) {
      if (project.empty() || volume.project == project)
        volumes.push_back({volume, backend.name, false, false, node.id()});
    }
  }
  return node.ask([&] {
    mark_use(node, volumes);
    return volumes;
  });
}

}  // namespace

Result<std::vector<VolumeStatus>> list_volumes(Node& node, const std::string& project, bool sizes) {
  return ask_backends(node, project, sizes, [](const std::string& /*backend*/) { return true; });
}

Result<std::vector<VolumeStatus>> list_volumes_to_apply(Node& node, const std::string& project) {
  return ask_backends(node, {}, false, [&](const std::string& backend) {
    return node.ask([&] {
      return std::ranges::any_of(node.services().records(), [&](const ServiceRecord* service) {
        return service->project == project && service->current.backend == backend;
      });
    });
  });
}

}  // namespace berth::node
