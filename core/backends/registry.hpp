// SPDX-License-Identifier: Apache-2.0
// core/backends: finds, loads, probes and calls backends, without knowing any by name.
#pragma once

#include <atomic>
#include <set>

#include "core/backends/opening.hpp"
#include "core/policy/placement/backend_choice.hpp"

namespace berth::backends {

/// A backend that loaded and is allowed. It stays where it is, also when its library is replaced.
struct LoadedBackend {
  size_t row = 0;  ///< Among the registry's statuses.
  Admitted admitted;
  Manifest manifest;                 ///< With the isolation that its probe gave.
  std::optional<ProbeReply> probed;  ///< The last.
  int64_t runner_lost_ms = 0;
  std::unique_ptr<keeper::Keepers> keepers;
  std::unique_ptr<Dispatcher> dispatcher;
  EventLoop::Ticket next_probe;
  std::chrono::milliseconds probe_delay{};
};

/// The node's backends, kept probed. Use it on the loop's thread.
class Registry {
 public:
  explicit Registry(EventLoop& loop) : loop_(loop) {}

  /// Finds, checks and loads the plugins, and begins to probe them. Fails when the node must not start.
  Result<> load(const ComputeConfig& config, const BackendEnvironment& environment);
  /// Finds and checks the libraries again, for reload(). It blocks, so call it on another thread.
  [[nodiscard]] Result<Admission> survey(const ComputeConfig& config) const {
    return survey_backends(config, environment_);
  }
  /// Adds the backends that are new, and replaces those that have changed, but for those in `busy`. None is unloaded.
  /// `done` is called when they have been probed. One reload must end before the next begins.
  void reload(const ComputeConfig& config, const Admission& admission, const std::set<std::string>& busy,
              const std::function<void(std::vector<BackendChange>)>& done);
  /// Once the loop has stopped.
  void close();

  [[nodiscard]] const std::vector<BackendStatus>& statuses() const { return statuses_; }
  [[nodiscard]] const BackendStatus& status_of(const LoadedBackend& backend) const { return statuses_[backend.row]; }
  [[nodiscard]] bool any_needs(std::string_view service) const;
  /// Fails once a probe has shown a backend to be short of compute.require.
  [[nodiscard]] const Result<>& meets_floor() const { return meets_floor_; }
  /// Null unless it is loaded.
  LoadedBackend* find(const std::string& name);

  /// Sends the signal through the instance's keeper, if it has one. For when the backend itself cannot.
  void signal_past(const LoadedBackend& backend, const StopRequest& request);
  /// Any thread.
  [[nodiscard]] bool has_lost_a_runner() const { return has_lost_a_runner_; }

  /// Calls `done` with the backend for this work, at once or when the probes that matter have ended.
  void choose(const policy::BackendRequirements& requirements, const std::function<void(Result<LoadedBackend*>)>& done);

  /// `handler` hears that an instance, or with an empty id any instance, of a backend may have changed.
  void on_changed(std::function<void(const std::string& backend, const std::string& id)> handler) {
    changed_ = std::move(handler);
  }
  /// `handler` hears what a backend says of an instance, which may be another backend's.
  void on_message(std::function<void(const std::string& backend, const MessageRequest&)> handler) {
    message_ = std::move(handler);
  }
  /// `handler` runs once, when the next probe has ended, or a status has changed otherwise.
  void after_next_probe(std::function<void()> handler) { waiting_.push_back(std::move(handler)); }

 private:
  Result<WatchedPlugin> open(LoadedBackend& backend, const Admitted& admitted);
  Result<> add(const Admitted& admitted);
  void replace(LoadedBackend& backend, const Admitted& admitted, const std::function<void(Result<>)>& done);
  void take_on(LoadedBackend& backend, const Admitted& admitted);
  /// The statuses become those of the loaded backends, and of the others in `admission`.
  void list_anew(const Admission& admission);
  void report_reload(std::vector<BackendChange> changes, const std::function<void(std::vector<BackendChange>)>& done);
  void probe_soon(LoadedBackend& backend);
  void probe(LoadedBackend& backend);
  /// A backend that comes up later than the node, and falls short, stays unavailable.
  ProbeReply held_to_floor(const LoadedBackend& backend, ProbeReply reply);
  /// From its last probe and its faults.
  void update_status(LoadedBackend& backend);

  EventLoop& loop_;
  BackendEnvironment environment_;
  std::atomic<bool> has_lost_a_runner_ = false;
  std::string default_backend_;
  Strings floor_;
  Result<> meets_floor_;
  std::vector<BackendStatus> statuses_;
  std::map<std::string, LoadedBackend> loaded_;
  std::vector<std::function<void()>> waiting_;
  std::function<void(const std::string&, const std::string&)> changed_;
  std::function<void(const std::string&, const MessageRequest&)> message_ = [](const auto&, const auto&) {};
  WorkerPool signals_{1};
};

}  // namespace berth::backends
