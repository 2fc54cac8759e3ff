// core/backends: finds, loads, probes and calls backends, without knowing any by name.
#pragma once

#include "core/backends/admission.hpp"
#include "core/backends/dispatcher.hpp"
#include "core/backends/host_services.hpp"
#include "core/policy/placement/backend_choice.hpp"

namespace berth::backends {

/// A backend that loaded and is allowed.
struct LoadedBackend {
  size_t row = 0;  ///< Among the registry's statuses.
  Manifest manifest;
  std::unique_ptr<keeper::Keepers> keepers;
  std::unique_ptr<Dispatcher> dispatcher;
  EventLoop::Ticket next_probe;
  std::chrono::milliseconds probe_delay{};
};

/// A backend that is part of the program, as a test's is.
struct LinkedBackend {
  PluginDescription description;
  std::function<std::unique_ptr<Plugin>(NamedCall host_services)> open;
};

/// What the registry's backends are opened with.
struct BackendEnvironment {
  std::string owner;
  std::string data_dir;
  std::string helper_dir;  ///< Holds the runner, the keeper, and the built-in plugin folder.
  int64_t open_files = 0;
  images::Images* images = nullptr;  ///< Without this, the backends can only be probed.
  network::Network* network = nullptr;
  std::optional<LinkedBackend> linked;  ///< In place of the libraries.
};

/// The node's backends, kept probed. Use it on the loop's thread.
class Registry {
 public:
  explicit Registry(EventLoop& loop) : loop_(loop) {}

  /// Finds, checks and loads the plugins, and begins to probe them. Fails when the node must not start.
  Result<> load(const ComputeConfig& config, const BackendEnvironment& environment);
  /// Once the loop has stopped.
  void close();

  [[nodiscard]] const std::vector<BackendStatus>& statuses() const { return statuses_; }
  [[nodiscard]] const BackendStatus& status_of(const LoadedBackend& backend) const { return statuses_[backend.row]; }
  [[nodiscard]] bool any_needs(std::string_view service) const;
  /// Fails once a probe has shown a backend to be short of compute.require.
  [[nodiscard]] const Result<>& meets_floor() const { return meets_floor_; }
  /// Null unless it is loaded.
  LoadedBackend* find(const std::string& name);

  /// Calls `done` with the backend for this work, at once or when the probes that matter have ended.
  void choose(const policy::BackendRequirements& requirements, const std::function<void(Result<LoadedBackend*>)>& done);

  /// `handler` hears that an instance, or with an empty id any instance, of a backend may have changed.
  void on_changed(std::function<void(const std::string& backend, const std::string& id)> handler) {
    changed_ = std::move(handler);
  }
  /// `handler` runs once, when the next probe has ended.
  void after_next_probe(std::function<void()> handler) { waiting_.push_back(std::move(handler)); }

 private:
  Result<> open(LoadedBackend& backend, const Admitted& admitted, const BackendEnvironment& environment);
  void probe(LoadedBackend& backend);
  /// A backend that comes up later than the node, and falls short, stays unavailable.
  ProbeReply held_to_floor(const LoadedBackend& backend, ProbeReply reply);
  void record_probe(LoadedBackend& backend, const ProbeReply& reply);

  EventLoop& loop_;
  std::string default_backend_;
  Strings floor_;
  Result<> meets_floor_;
  std::vector<BackendStatus> statuses_;
  std::map<std::string, LoadedBackend> loaded_;
  std::vector<std::function<void()>> waiting_;
  std::function<void(const std::string&, const std::string&)> changed_;
};

}  // namespace berth::backends
