// SPDX-License-Identifier: Apache-2.0
// core/node: keeps one machine as it was declared, for its own clients and for controllers.
#pragma once

#include "core/build/cache.hpp"
#include "core/node/collector.hpp"
#include "core/node/jobs/jobs.hpp"
#include "core/node/services/services.hpp"
#include "core/rpc/embedded_node.hpp"

namespace berth::node {

inline std::string database_in(const std::string& data_dir) { return data_dir + "/state.db"; }

/// What a node learns from how it was started, rather than from its file.
struct NodeProcess {
  std::string helper_dir;
  int64_t open_files = 0;      ///< The soft limit to give workloads.
  bool shutting_down = false;  ///< It is there only to stop the workloads, and starts none.
  // For tests.
  Clock* clock = nullptr;
  std::optional<backends::LinkedBackend> backend;
};

/// One node's parts, put together. Other threads reach those that belong to the loop through ask().
class Node : public LoopCalls {
 public:
  Node(NodeConfig config, EventLoop& loop);
  /// The loop must not run again. It waits for any call that a backend is stuck in, even after close().
  ~Node() { close(); }

  /// Takes the data folder, loads the backends, and adopts what is running. The loop must then be run.
  Result<> start(const NodeProcess& process, const std::optional<rpc::SharedServices>& shared = {});

  /// Stops the loop once clean-ups in progress are done, or have had a moment.
  void begin_exit();
  /// Once the loop has stopped. Workloads go on running.
  void close();

  /// As it was at start-up.
  [[nodiscard]] const NodeConfig& config() const { return config_; }
  images::Images& images() { return parts_->images; }
  backends::Registry& registry() { return registry_; }
  runtime::Instances& instances() { return *instances_; }
  runtime::Containers& containers() { return *containers_; }
  build::Cache& build_cache() { return *build_cache_; }
  Jobs& jobs() { return *jobs_; }
  Services& services() { return *services_; }
  const NodeParts& parts() { return *parts_; }
  [[nodiscard]] const std::string& id() const { return name_.id; }
  /// An embedded node has its controller's.
  [[nodiscard]] const trust::Identity& identity() const { return shared_->identity; }

  // The rest is for the loop's thread.
  NetworkSync& network_sync() { return *network_sync_; }
  [[nodiscard]] const policy::Catalog& catalog() const { return catalog_; }
  /// Fails if a network that is new or changed in `next` has a subnet that is in use otherwise.
  [[nodiscard]] Result<> check_subnets(const policy::Catalog& next) const;
  /// Takes on `next`, once `store` has committed the changes that lead to it.
  Result<> change_catalog(policy::Catalog next, const std::function<Result<>(store::Changes)>& store);
  NodeName& name() { return name_; }
  /// `handler` runs whenever the state of a replica or a job may have changed.
  void on_changed(std::function<void()> handler) { changed_ = std::move(handler); }
  [[nodiscard]] bool has_been_ready(const std::string& backend) const { return reaper_->has_been_ready(backend); }
  /// How many instances and containers are being removed.
  [[nodiscard]] size_t removals() const { return instances_->removals() + containers_->removals(); }
  /// Stops all that runs from an image that is revoked.
  void take_down_revoked();

  // These are for a thread that may wait.
  /// Returns once every backend has been probed.
  void await_probes();
  Result<std::vector<BackendChange>> reload_backends(const ComputeConfig& compute);
  Result<BackendStatus> choose_backend(const policy::BackendRequirements& requirements);
  template <class Request, class Reply>
  Result<Reply> call_backend(const std::string& backend, const Operation<Request, Reply>& operation,
                             const std::string& key, std::type_identity_t<Request> request,
                             std::chrono::milliseconds time) {
    return await<Result<Reply>>([&](const auto& done) {
             backends::LoadedBackend* loaded = registry_.find(backend);
             if (loaded == nullptr) return done(fail(Status::unavailable, "backend ", backend, " is not loaded"));
             loaded->dispatcher->call(operation, key, std::exchange(request, {}), time, done);
           })
        .within("backend ", backend);
  }

 private:
  Result<rpc::SharedServices> open_own_state();
  Result<> recover(const NodeProcess& process, bool embedded);

  const NodeConfig config_;
  Fd lock_;
  NodeName name_;
  std::optional<trust::Identity> identity_;
  std::unique_ptr<store::Store> store_;
  std::unique_ptr<images::Images> images_;
  std::optional<trust::Trust> trust_;
  std::optional<rpc::SharedServices> shared_;  ///< Those, or its controller's.
  LoopClock clock_;
  network::Network network_;
  backends::Registry registry_;
  std::optional<runtime::Instances> instances_;
  std::optional<runtime::Containers> containers_;
  std::optional<runtime::Strays> strays_;
  std::optional<NetworkSync> network_sync_;
  std::optional<DockerSocketBinds> socket_binds_;
  policy::Catalog catalog_;
  Events events_;
  std::function<void()> changed_ = [] {};
  std::optional<NodeParts> parts_;
  std::optional<Reaper> reaper_;
  std::optional<Jobs> jobs_;
  std::optional<Services> services_;
  std::optional<build::Cache> build_cache_;
  std::optional<Collector> collector_;
  Deadline exit_;
  EventLoop::Ticket exit_timer_;
  std::mutex reload_mutex_;
  bool has_network_ = false;
  bool closed_ = false;
};

/// Loads and probes the backends as a node would, changing nothing that lasts.
Result<std::vector<BackendStatus>> check_node(const NodeConfig& config, const NodeProcess& process);

}  // namespace berth::node
