#include "core/node/node.hpp"

#include <sys/file.h>

#include "core/log/log.hpp"
#include "core/model/identity.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

/// What backends know this node by. It never changes, since they label what they own with it.
struct Owner {
  static constexpr std::string_view kind = "owner";
  std::string id;
  void fields(auto& field) { field.required("id", id); }
};

std::string database_in(const std::string& data_dir) { return data_dir + "/state.db"; }

Result<Fd> lock_data_dir(const std::string& path) {
  const auto opened = [&]() -> Result<Fd> {
    BERTH_TRY(make_folders(path));
    if (::access(path.c_str(), W_OK) != 0) return cannot("write to ", path);
    return open_file(path, O_RDONLY | O_DIRECTORY);
  };
  auto folder = opened();
  if (!folder) {
    const bool denied = folder.error().system_code == EACCES;
    return fail(Status::failed, folder.error().message, denied ? "; run berthd as root" : "; check data_dir");
  }
  if (::flock(folder->get(), LOCK_EX | LOCK_NB) == 0) return folder;
  if (errno != EWOULDBLOCK) return cannot("lock ", path);
  return fail(Status::conflict, "another berthd is already using ", path, "; stop it, or choose another data_dir");
}

Result<std::string> owner_of(Store& store) {
  const auto stored = BERTH_TRY(store.load<Owner>());
  if (!stored.empty()) return stored.front().id;
  const Owner owner{new_id()};
  BERTH_TRY(store.commit({Change::put("self", owner)}));
  return owner.id;
}

/// On the file system that data_dir is or would be on, since that is part of what a probe tries.
Result<std::string> make_trial_folder(std::string near) {
  while (!exists(near)) near = parent_of(near);
  std::string path = cat(::access(near.c_str(), W_OK) == 0 ? near : "/tmp", "/.berth-check-XXXXXX");
  if (::mkdtemp(path.data()) == nullptr) return cannot("make the folder ", path);
  return path;
}

}  // namespace

Node::Node(NodeConfig config, EventLoop& loop)
    : config_(std::move(config)),
      loop_(loop),
      network_(config_.compute.value_or(ComputeConfig{}).subnet),
      registry_(loop) {}

Result<std::unique_ptr<Node>> Node::open(const NodeConfig& config, const NodeProcess& process, EventLoop& loop) {
  auto node = std::make_unique<Node>(config, loop);
  const auto started = node->start(process);
  if (started) return node;
  node->close();
  (void)node.release();  // NOLINT(bugprone-unused-return-value): a plugin's thread may be stuck inside it.
  return started.error();
}

Result<> Node::start(const NodeProcess& process) {
  const std::string& folder = config_.data_dir;
  lock_ = BERTH_TRY(lock_data_dir(folder));
  store_ = BERTH_TRY(open_sqlite_store(database_in(folder)));
  const auto services = BERTH_TRY(store_->load<ServiceRecord>().within(database_in(folder)));
  auto replicas = BERTH_TRY(store_->load<ReplicaRecord>().within(database_in(folder)));
  auto instances = BERTH_TRY(store_->load<InstanceRecord>().within(database_in(folder)));
  auto jobs = BERTH_TRY(StoredJobs::load(*store_).within(database_in(folder)));
  const auto ever_ready = BERTH_TRY(store_->load<ReadyBackend>().within(database_in(folder)));
  images_ = BERTH_TRY(Images::open(folder + "/images", *store_));
  for (const char* part : {"/logs", "/keepers", "/backends"}) BERTH_TRY(make_folders(folder + part));

  id_ = BERTH_TRY(owner_of(*store_));
  if (config_.compute) {
    BERTH_TRY(registry_.load(*config_.compute,
                             {id_, folder, process.helper_dir, process.open_files, images_.get(), &network_}));
  } else {
    log::info("there is no compute section, so this node has no backends and runs nothing");
  }
  wiring_.emplace(loop_, network_, process.helper_dir + "/berth-resolver", folder + "/resolver");
  if (registry_.any_needs("network")) wiring_->set_up(*config_.compute, instances);
  instances_.emplace(loop_, registry_, *store_, network_, folder + "/logs");
  parts_.emplace(NodeParts{loop_, *store_, *images_, registry_, network_, *instances_, events_, folder + "/logs",
                           wiring_->has_resolver()});
  reaper_.emplace(*parts_, ever_ready).when_clean([] {});
  // Every address is reserved here, before the loop runs and can hand one out.
  services_.emplace(*parts_, *wiring_, id_).recover(services, std::move(replicas), instances);
  jobs_.emplace(*parts_, *reaper_, config_.jobs, std::move(jobs), instances);
  return {};
}

void Node::begin_shutdown() {
  if (!shutdown_timer_) shutdown_ = Deadline::in(1s);
  if (instances_->removals() == 0 || shutdown_.passed()) return loop_.stop();
  shutdown_timer_ = loop_.after(5ms, [this] { begin_shutdown(); });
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
  static auto& loop = *new EventLoop();
  static auto& registry = *new Registry(loop);
  const auto loaded = registry.load(*config.compute, {new_id(), folder, process.helper_dir});

  const auto any_is = [](BackendState state) {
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
