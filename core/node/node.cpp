#include "core/node/node.hpp"

#include <sys/utsname.h>

#include "core/log/log.hpp"
#include "core/model/identity.hpp"
#include "core/node/data_folder.hpp"
#include "core/store/disk.hpp"
#include "core/store/sqlite_store.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

/// What backends know this node by: its first id, or a random one where the operator chose that. It never changes,
/// since they label what they own with it.
struct Owner {
  static constexpr std::string_view kind = "owner";
  std::string id;
  void fields(auto& field) { field.required("id", id); }
};

std::string database_in(const std::string& data_dir) { return data_dir + "/state.db"; }

Result<std::string> owner_of(Store& store, const std::string& first) {
  const auto stored = BERTH_TRY(store.load<Owner>());
  if (!stored.empty()) return stored.front().id;
  const Owner owner{first};
  BERTH_TRY(store.commit({Change::put("self", owner)}));
  return owner.id;
}

/// On the file system that data_dir is or would be on, since that is part of what a probe tries.
Result<std::string> make_trial_folder(const std::string& data_dir) {
  const std::string near = nearest_existing(data_dir);
  std::string path = cat(::access(near.c_str(), W_OK) == 0 ? near : "/tmp", "/.berth-check-XXXXXX");
  if (::mkdtemp(path.data()) == nullptr) return cannot("make the folder ", path);
  return path;
}

}  // namespace

Node::Node(NodeConfig config, EventLoop& loop)
    : LoopCalls(loop),
      config_(std::move(config)),
      network_(config_.compute.value_or(ComputeConfig{}).subnet),
      registry_(loop) {}

Result<std::unique_ptr<Node>> Node::open(const NodeConfig& config, const NodeProcess& process, EventLoop& loop,
                                         const std::optional<Lodging>& lodging) {
  auto node = std::make_unique<Node>(config, loop);
  const auto started = node->start(process, lodging);
  if (started) return node;
  node->close();
  (void)node.release();  // NOLINT(bugprone-unused-return-value): a plugin's thread may be stuck inside it.
  return started.error();
}

Result<Lodging> Node::open_own_state() {
  const std::string& folder = config_.data_dir;
  lock_ = BERTH_TRY(lock_data_dir(folder, "berthd"));
  store_ = BERTH_TRY(open_sqlite_store(database_in(folder)));
  BERTH_TRY(trust_.emplace(*store_, config_.trust).load().within(database_in(folder)));
  images_ = BERTH_TRY(
      Images::open(folder + "/images", *store_, Keep::unpacked, config_.max_layer_bytes).within(database_in(folder)));
  identity_ = BERTH_TRY(Identity::of_daemon(folder));
  return Lodging{identity_->id(), *store_, *images_, *trust_};
}

Result<> Node::start(const NodeProcess& process, const std::optional<Lodging>& lodging) {
  const std::string& folder = config_.data_dir;
  const auto [id, store, images, trust] = lodging ? *lodging : BERTH_TRY(open_own_state());
  const std::string where = lodging ? "target " + id : database_in(folder);
  const auto services = BERTH_TRY(store.load<ServiceRecord>().within(where));
  const auto assignments = BERTH_TRY(store.load<Assignment>().within(where));
  auto replicas = BERTH_TRY(store.load<ReplicaRecord>().within(where));
  auto instances = BERTH_TRY(store.load<InstanceRecord>().within(where));
  catalog_ = BERTH_TRY(Catalog::load(store).within(where));
  const auto containers = BERTH_TRY(store.load<ContainerRecord>().within(where));
  const auto addresses = BERTH_TRY(store.load<AddressRecord>().within(where));
  auto jobs = BERTH_TRY(StoredJobs::load(store).within(where));
  const auto ever_ready = BERTH_TRY(store.load<ReadyBackend>().within(where));
  for (const char* part : {"/logs", "/keepers", "/backends"}) BERTH_TRY(make_folders(folder + part));

  utsname machine{};
  ::uname(&machine);
  name_ = {id, lodging ? id : machine.nodename, config_.labels};
  const std::string owner = BERTH_TRY(owner_of(store, lodging ? new_id() : id));
  if (config_.compute) {
    BERTH_TRY(
        registry_.load(*config_.compute, {owner, folder, process.helper_dir, process.open_files, &images, &network_}));
  } else {
    log::info("there is no compute section, so this node has no backends and runs nothing");
  }
  wiring_.emplace(loop(), network_, store, process.helper_dir + "/berth-resolver", folder + "/resolver");
  if (!lodging && registry_.any_needs("network")) BERTH_TRY(wiring_->set_up(config_, id, instances).within(where));
  instances_.emplace(loop(), registry_, store, network_, folder + "/logs");
  containers_.emplace(loop(), registry_, store, network_, *instances_).recover(containers, addresses);
  instances_->on_removed([this](const InstanceRecord& instance) {
    containers_->instance_removed(instance.container);
    services_->instance_removed(instance);
    parts_->images.note_use(instance.image_digest);
    changed_();
  });
  parts_.emplace(NodeParts{loop(), store, images, trust, registry_, network_, *instances_, *containers_, events_, name_,
                           changed_, folder + "/logs", wiring_->has_resolver()});
  reaper_.emplace(*parts_, ever_ready).when_clean([] {});
  // Every address is reserved here, before the loop runs and can hand one out.
  services_.emplace(*parts_, *wiring_, config_.compute.value_or(ComputeConfig{}).capacity)
      .recover(services, assignments, std::move(replicas), instances);
  for (const Assignment& assignment : assignments) jobs.held.insert(assignment.decision);
  jobs_.emplace(*parts_, *reaper_, config_.jobs, std::move(jobs), instances);
  services_->remove_unused_containers();
  take_down_revoked();
  if (!lodging) collector_.emplace(*this, *parts_, *jobs_, config_);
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
  for (const Job& job : jobs_->list({})) {
    if (doomed.contains(job.instance)) (void)jobs_->abort(job.id, {});
  }
}

void Node::begin_shutdown() {
  if (!shutdown_timer_) shutdown_ = Deadline::in(1s);
  if (removals() == 0 || shutdown_.passed()) return loop().stop();
  shutdown_timer_ = loop().after(5ms, [this] { begin_shutdown(); });
}

void Node::close() {
  registry_.close();
  if (store_) (void)store_->commit({});
  if (wiring_) wiring_->close();
}

Result<std::vector<BackendStatus>> check_node(const NodeConfig& config, const NodeProcess& process) {
  if (::access(database_in(config.data_dir).c_str(), R_OK) == 0)
    BERTH_TRY(check_sqlite_store(database_in(config.data_dir)));
  if (!config.compute) return std::vector<BackendStatus>();
  const std::string folder = BERTH_TRY(make_trial_folder(config.data_dir));
  // Never freed, since a probe that hangs goes on using them.
  auto& loop = *new EventLoop();
  auto& registry = *new Registry(loop);
  const auto loaded = registry.load(*config.compute, {new_id(), folder, process.helper_dir});

  const auto any_is = [&registry](BackendState state) {
    const auto& all = registry.statuses();
    return std::any_of(all.begin(), all.end(), [state](const BackendStatus& it) { return it.state == state; });
  };
  // With one backend ready the verdict is known, and a slow one is only given a little longer.
  const Deadline patience = Deadline::in(2s);
  EventLoop::Ticket timer;
  const std::function<void()> look = [&] {
    if (!any_is(BackendState::probing) ||
        (any_is(BackendState::ready) && patience.passed() && config.compute->require.empty()))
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

}  // namespace berth
