#pragma once

#include "core/node/catalog.hpp"
#include "core/node/collector.hpp"
#include "core/node/loop_calls.hpp"
#include "core/node/services.hpp"
#include "core/trust/keys.hpp"

namespace berth {

/// What a node learns from how it was started, rather than from its file.
struct NodeProcess {
  std::string helper_dir;
  int64_t open_files = 0;  ///< The soft limit to give workloads.
};

/// What a controller lends a node that runs inside it. Such a node leaves the machine's network alone.
struct Lodging {
  std::string id;
  Store& store;
  Images& images;
  Trust& trust;
};

/// One node's parts, put together. Other threads reach those that belong to the loop through ask().
class Node : public LoopCalls {
 public:
  /// Takes the data folder, loads the backends, and adopts what is running. The loop must then be run.
  static Result<std::unique_ptr<Node>> open(const NodeConfig& config, const NodeProcess& process, EventLoop& loop,
                                            const std::optional<Lodging>& lodging = {});
  Node(NodeConfig config, EventLoop& loop);

  /// Stops the loop once clean-ups in progress are done, or have had a moment.
  void begin_shutdown();
  /// Once the loop has stopped. Workloads go on running.
  void close();

  /// As it was at start-up.
  [[nodiscard]] const NodeConfig& config() const { return config_; }
  Images& images() { return parts_->images; }
  Registry& registry() { return registry_; }
  Instances& instances() { return *instances_; }
  Containers& containers() { return *containers_; }
  Jobs& jobs() { return *jobs_; }
  Services& services() { return *services_; }
  const NodeParts& parts() { return *parts_; }
  [[nodiscard]] const std::string& id() const { return name_.id; }
  /// A lodger has none.
  [[nodiscard]] const Identity& identity() const { return *identity_; }

  // The rest is for the loop's thread.
  Wiring& wiring() { return *wiring_; }
  /// It is changed only once the change is stored.
  Catalog& catalog() { return catalog_; }
  NodeName& name() { return name_; }
  /// `handler` runs whenever the state of a replica or a job may have changed.
  void on_changed(std::function<void()> handler) { changed_ = std::move(handler); }
  [[nodiscard]] bool has_been_ready(const std::string& backend) const { return reaper_->has_been_ready(backend); }
  /// How many instances and containers are being removed.
  [[nodiscard]] size_t removals() const { return instances_->removals() + containers_->removals(); }
  /// Stops all that runs from an image that is revoked.
  void take_down_revoked();

  /// Calls an operation from a thread that may wait.
  template <class Request, class Reply>
  Result<Reply> call_backend(const std::string& backend, const Operation<Request, Reply>& operation,
                             const std::string& key, std::type_identity_t<Request> request,
                             std::chrono::milliseconds time) {
    return await<Result<Reply>>([&](const auto& done) {
             LoadedBackend* loaded = registry_.find(backend);
             if (loaded == nullptr) return done(fail(Status::unavailable, "backend ", backend, " is not loaded"));
             loaded->dispatcher->call(operation, key, std::exchange(request, {}), time, done);
           })
        .within("backend ", backend);
  }

 private:
  Result<Lodging> open_own_state();
  Result<> start(const NodeProcess& process, const std::optional<Lodging>& lodging);

  const NodeConfig config_;
  Fd lock_;
  NodeName name_;
  std::optional<Identity> identity_;
  std::unique_ptr<Store> store_;
  std::unique_ptr<Images> images_;
  std::optional<Trust> trust_;
  Network network_;
  Registry registry_;
  std::optional<Instances> instances_;
  std::optional<Containers> containers_;
  std::optional<Wiring> wiring_;
  Catalog catalog_;
  Events events_;
  std::function<void()> changed_ = [] {};
  std::optional<NodeParts> parts_;
  std::optional<Reaper> reaper_;
  std::optional<Jobs> jobs_;
  std::optional<Services> services_;
  std::optional<Collector> collector_;
  Deadline shutdown_;
  EventLoop::Ticket shutdown_timer_;
};

/// Loads and probes the backends as a node would, changing nothing that lasts.
Result<std::vector<BackendStatus>> check_node(const NodeConfig& config, const NodeProcess& process);

}  // namespace berth
