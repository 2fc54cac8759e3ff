// SPDX-License-Identifier: Apache-2.0
#include "core/node/node.hpp"

#include <sys/utsname.h>

#include "core/base/log.hpp"
#include "core/model/syntax/names.hpp"
#include "core/policy/services/containers.hpp"
#include "core/runtime/log_history.hpp"
#include "core/store/catalog_store.hpp"
#include "core/store/data_folder.hpp"
#include "core/store/disk.hpp"
#include "core/store/sqlite/database.hpp"
#include "internal/failpoint.hpp"

namespace berth::node {
namespace {

using namespace std::chrono_literals;

/// What backends know this node by: its first id, or a random one where the operator chose that. It never changes,
/// since they label what they own with it.
struct Owner {
  static constexpr std::string_view kind = record_kinds::owner;
  std::string id;
  void fields(auto& field) { field.required("id", id); }
};

Result<std::string> owner_of(store::Store& store, const std::string& first) {
  const auto stored = BERTH_TRY(store.load<Owner>());
  if (!stored.empty()) return stored.front().id;
  const Owner owner{first};
  BERTH_TRY(store.commit({store::Change::put("self", owner)}));
  return owner.id;
}

/// On the file system that data_dir is or would be on, since that is part of what a probe tries.
Result<std::string> make_trial_folder(const std::string& data_dir) {
  const std::string near = store::nearest_existing(data_dir);
  std::string path = cat(::access(near.c_str(), W_OK) == 0 ? near : "/tmp", "/.berth-check-XXXXXX");
  if (::mkdtemp(path.data()) == nullptr) return cannot("make the folder ", path);
  return path;
}

/// Of those that only the first has.
void announce_differences(ResourceEvents& events, const policy::Catalog& first, const policy::Catalog& second,
                          const std::string& action) {
  for (const auto& [key, network] : first.networks) {
    if (!second.networks.contains(key))
      events.emit({"network", action, policy::long_id(network), {{"name", network.full_name()}, {"type", "bridge"}}});
  }
  for (const auto& [key, volume] : first.volumes) {
    if (!second.volumes.contains(key)) events.emit({"volume", action, volume.full_name(), {{"driver", "local"}}});
  }
}

}  // namespace

Node::Node(NodeConfig config, EventLoop& loop)
    : LoopCalls(loop),
      config_(std::move(config)),
      clock_(loop),
      network_(config_.compute.value_or(ComputeConfig{})),
      registry_(loop) {}

Result<rpc::SharedServices> Node::open_own_state() {
  const std::string& folder = config_.data_dir;
  lock_ = BERTH_TRY(store::lock_data_dir(folder, "berthd"));
  store_ = BERTH_TRY(store::open_database(database_in(folder), store::KeyFile(config_)));
  BERTH_TRY(trust_.emplace(*store_, config_.trust, trust::standing_file_in(folder)).load().within(database_in(folder)));
  images_ = BERTH_TRY(images::Images::open(folder + "/images", *store_, images::Keep::unpacked, config_.max_layer_bytes)
                          .within(database_in(folder)));
  identity_ = BERTH_TRY(trust::Identity::of_daemon(folder));
  return rpc::SharedServices{identity_->id(), *identity_, *store_, *images_, *trust_};
}

Result<> Node::start(const NodeProcess& process, const std::optional<rpc::SharedServices>& shared) {
  shared_.emplace(shared ? *shared : BERTH_TRY(open_own_state()));
  return recover(process, shared.has_value());
}

Result<> Node::recover(const NodeProcess& process, bool embedded) {
  const std::string& folder = config_.data_dir;
  const auto& [id, identity, store, images, trust] = *shared_;
  const std::string where = embedded ? "target " + id : database_in(folder);
  const auto services = BERTH_TRY(store.load<ServiceRecord>().within(where));
  const auto assignments = BERTH_TRY(store.load<Assignment>().within(where));
  auto replicas = BERTH_TRY(store.load<ReplicaRecord>().within(where));
  auto instances = BERTH_TRY(store.load<InstanceRecord>().within(where));
  catalog_ = BERTH_TRY(store::load_catalog(store).within(where));
  const auto containers = BERTH_TRY(store.load<ContainerRecord>().within(where));
  const auto addresses = BERTH_TRY(store.load<AddressRecord>().within(where));
  auto jobs = BERTH_TRY(StoredJobs::load(store).within(where));
  const auto ever_ready = BERTH_TRY(store.load<ReadyBackend>().within(where));
  if (!embedded) BERTH_TRY(trust.recover());
  for (const char* part : {"/logs", "/keepers", "/backends"}) BERTH_TRY(make_folders(folder + part));

  utsname machine{};
  ::uname(&machine);
  name_ = {id, embedded ? id : machine.nodename, config_.labels};
  const std::string owner = BERTH_TRY(owner_of(store, embedded ? new_id() : id));
  if (config_.compute) {
    BERTH_TRY(registry_.load(*config_.compute, {owner, folder, process.helper_dir, process.open_files, &images,
                                                &network_, process.backend}));
  } else {
    log::info("there is no compute section, so this node has no backends and runs nothing");
  }
  network_sync_.emplace(loop(), network_, store, process.helper_dir, folder, [this] { changed_(); });
  has_network_ = !embedded && registry_.any_needs("network") && !(process.shutting_down && instances.empty());
  if (has_network_) BERTH_TRY(network_sync_->set_up(config_, id, instances).within(where));
  instances_.emplace(loop(), registry_, store, network_, images, folder + "/logs");
  containers_.emplace(loop(), registry_, store, network_, images, *instances_).recover(containers, addresses);
  instances_->on_removed([this](const InstanceRecord& instance) {
    if (instance.is_build_step) runtime::remove_log(cat(config_.data_dir, "/logs/", instance.id));
    containers_->instance_removed(instance.container);
    services_->instance_removed(instance);
    changed_();
  });
  strays_.emplace(loop(), registry_, network_, images, *instances_, *containers_, [this] { changed_(); });
  socket_binds_.emplace(loop(), config_, process.helper_dir);
  // Nobody will answer, so a client that waited would only hold its container's stop up.
  if (process.shutting_down) socket_binds_->end();
  parts_.emplace(NodeParts{loop(), process.clock != nullptr ? *process.clock : clock_, store, images, trust, registry_,
                           network_, *instances_, *containers_, *strays_, *network_sync_, *socket_binds_, events_,
                           name_, catalog_, changed_, folder + "/logs", process.shutting_down});
  reaper_.emplace(*parts_, ever_ready).when_clean([] {});
  // Every address is reserved, and every image leased, before the loop runs and can hand one out or collect one.
  services_.emplace(*parts_, config_.compute.value_or(ComputeConfig{}).capacity)
      .recover(services, assignments, std::move(replicas), instances);
  for (const Assignment& assignment : assignments) jobs.held.insert(assignment.decision);
  jobs_.emplace(*parts_, *reaper_, config_.jobs, std::move(jobs), instances);
  // The rest had ended, and the last daemon did not get as far as destroying them.
  for (const InstanceRecord& instance : instances) {
    instances_->adopt(instance, {});
    if (!failpoint("unadopted")) instances_->remove(instance.id);
  }
  services_->remove_unused_containers();
  BERTH_TRY(
      build_cache_.emplace(images, store, folder + "/build-cache", config_.build_cache_bytes).load().within(where));
  take_down_revoked();
  if (!embedded && !process.shutting_down) collector_.emplace(*this, *parts_, jobs_->table, *build_cache_, config_);
  return {};
}

Result<> Node::check_subnets(const policy::Catalog& next) const {
  for (const auto& [key, record] : next.networks) {
    const auto known = catalog_.networks.find(key);
    if (!has_network_ || (known != catalog_.networks.end() && known->second.addressing == record.addressing)) continue;
    BERTH_TRY(network_sync_->check_room_for(record.addressing).within("network ", record.full_name()));
  }
  return {};
}

Result<> Node::change_catalog(policy::Catalog next, const std::function<Result<>(store::Changes)>& store) {
  BERTH_TRY(check_subnets(next));
  BERTH_TRY(store(store::changes_between(catalog_, next)));
  announce_differences(events_.resources, next, catalog_, "create");
  announce_differences(events_.resources, catalog_, next, "destroy");
  catalog_ = std::move(next);
  return {};
}

void Node::take_down_revoked() {
  std::set<std::string> doomed;
  for (const InstanceRecord* instance : instances_->unended()) {
    if (!parts_->trust.check_revocation(instance->image_digest)) doomed.insert(instance->id);
  }
  if (doomed.empty()) return;
  log::warning("stopping ", doomed.size(), " instances whose image is revoked");
  services_->dismiss_all(doomed);
  for (const Job& job : jobs_->table.list({})) {
    if (doomed.contains(job.instance)) (void)jobs_->runner.stop(job.id, Outcome::aborted, {});
  }
}

void Node::begin_exit() {
  if (!exit_timer_) exit_ = Deadline::in(1s);
  if (removals() == 0 || exit_.passed()) return loop().stop();
  exit_timer_ = loop().after(5ms, [this] { begin_exit(); });
}

void Node::close() {
  if (std::exchange(closed_, true)) return;
  registry_.close();
  if (const auto closed = store_ ? store_->close() : Result<>(); !closed) log::warning(closed.error().message);
  if (network_sync_) network_sync_->close();
  if (socket_binds_ && instances_->unended().empty()) socket_binds_->end();
}

Result<std::vector<BackendStatus>> check_node(const NodeConfig& config, const NodeProcess& process) {
  BERTH_TRY(store::check_database(database_in(config.data_dir), store::KeyFile(config)));
  if (!config.compute) return std::vector<BackendStatus>();
  const std::string folder = BERTH_TRY(make_trial_folder(config.data_dir));
  // Never freed, since a probe that hangs goes on using them.
  auto& loop = *new EventLoop();
  auto& registry = *new backends::Registry(loop);
  const auto loaded = registry.load(
      *config.compute,
      {.owner = new_id(), .data_dir = config.data_dir, .helper_dir = process.helper_dir, .trial_folder = folder});

  const auto any_is = [&registry](BackendState state) {
    const auto& all = registry.statuses();
    return std::ranges::any_of(all, [state](const BackendStatus& it) { return it.state == state; });
  };
  // With one backend ready the verdict is known, and a slow one is only given a little longer.
  const Deadline deadline = Deadline::in(2s);
  EventLoop::Ticket timer;
  const std::function<void()> look = [&] {
    if (!any_is(BackendState::probing) ||
        (any_is(BackendState::ready) && deadline.passed() && config.compute->require.empty()))
      return loop.stop();
    timer = loop.after(5ms, look);
  };
  loop.post(look);
  if (loaded) loop.run();
  registry.close();
  (void)remove_tree(folder);
  BERTH_TRY(loaded);
  BERTH_TRY(registry.meets_floor());
  return registry.statuses();
}

Result<std::vector<BackendChange>> Node::reload_backends(const ComputeConfig& compute) {
  if (!config_.compute) return invalid("this node was started with no compute section; restart berthd");
  const std::lock_guard lock(reload_mutex_);
  const backends::Admission admission = BERTH_TRY(registry_.survey(compute));
  const bool needs_network = std::ranges::any_of(admission.backends, [](const backends::Admitted& backend) {
    return backend.status.loaded() && contains(backend.manifest.services, "network");
  });
  return await<Result<std::vector<BackendChange>>>([&](const auto& done) {
    if (needs_network && !has_network_) {
      std::vector<InstanceRecord> instances;
      for (const InstanceRecord* instance : instances_->unended()) instances.push_back(*instance);
      if (const auto ready = network_sync_->set_up(config_, name_.id, instances); !ready) return done(ready.error());
      has_network_ = true;
      (void)network_sync_->publish(network_sync_->invalidate(), true);
    }
    registry_.reload(compute, admission, instances_->backends_with_streams(), [this, done](auto changes) {
      reaper_->when_clean([] {});  // A new one may have strays.
      done(std::move(changes));
    });
  });
}

void Node::await_probes() {
  const auto after_one_more = [this](const auto& done) {
    if (std::ranges::count(registry_.statuses(), BackendState::probing, &BackendStatus::state) == 0) return done(false);
    registry_.after_next_probe([done] { done(true); });
  };
  while (await<bool>(after_one_more)) continue;
}

Result<BackendStatus> Node::choose_backend(const policy::BackendRequirements& requirements) {
  return await<Result<BackendStatus>>([&](const auto& done) {
    registry_.choose(requirements, [this, done](Result<backends::LoadedBackend*> chosen) {
      done(chosen ? Result<BackendStatus>(registry_.status_of(**chosen)) : chosen.error());
    });
  });
}

}  // namespace berth::node
