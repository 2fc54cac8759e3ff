// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/backends/registry.hpp"
#include "core/runtime/log_mirror.hpp"
#include "core/runtime/observation.hpp"
#include "core/runtime/volume_locks.hpp"

namespace berth::runtime {

inline constexpr std::chrono::seconds destroy_time{120};

/// Follows each recorded instance through its backend, from start to destroy. Use it on the loop's thread.
class Instances {
 public:
  struct Observer {
    std::function<void(const NetworkStatus&)> running;
    std::function<void(const ExitRecord&)> ended;  ///< Once, with its log whole. It stays until remove().
    std::function<void()> unknown;  ///< Its backend cannot say. `running` or `ended` follows when it can.
    /// Why its backend cannot say what became of it, or cannot stop it. With an empty reason, it can again. `lasting`
    /// is set once nobody should wait for that any longer.
    std::function<void(const std::string& reason, bool lasting)> doubt;
    /// What its backend now says of it, with the backend's name. It is empty once that is withdrawn.
    std::function<void(const std::string&)> message;
    /// How long it must run to count as up. A listing that is begun in that time is doubted before the time is over.
    std::chrono::milliseconds probation{};
  };

  Instances(EventLoop& loop, backends::Registry& registry, store::Store& store, network::Network& network,
            images::Images& images, std::string log_root);

  /// The record must already be stored.
  void start(const InstanceRecord& record, const StartRequest& request, Observer observer);
  /// Takes over an instance of an earlier daemon, and reserves its address. A pause ends, unless it is to stay.
  void adopt(const InstanceRecord& record, Observer observer, bool stays_paused = false);
  /// Changes the record of one that it knows, and returns what to store.
  store::Change amend(const std::string& id, const std::function<void(InstanceRecord&)>& edit);

  /// Sends the signal, by default the instance's own, and SIGKILL when its grace has run out.
  Result<> stop(const std::string& id, std::optional<int> signal = {}, std::optional<int64_t> grace_ms = {});
  /// It must know the instance.
  [[nodiscard]] int stop_signal_of(const std::string& id) const { return tracked_.at(id).record.stop.signal; }
  /// Destroys it, trying until that succeeds, and only then frees its address and record.
  void remove(const std::string& id);
  /// Null unless its backend keeps its log, and more of that may come.
  std::shared_ptr<LogMirror> log_mirror(const std::string& id);
  [[nodiscard]] bool knows(const std::string& id) const { return tracked_.contains(id); }
  /// Whether its backend has said that it runs, and nothing since.
  [[nodiscard]] bool is_alive(const std::string& id) const {
    return knows(id) && tracked_.at(id).stage == Stage::alive;
  }
  /// It must know the instance.
  [[nodiscard]] const std::string& backend_of(const std::string& id) const { return tracked_.at(id).record.backend; }
  VolumeLocks& volume_locks() { return volume_locks_; }
  /// Whether that container has one that is not yet destroyed.
  [[nodiscard]] bool any_of_container(const std::string& container) const;
  [[nodiscard]] std::set<std::string> backends_in_use() const;
  [[nodiscard]] int64_t grace_ms(const std::string& id) const {
    return knows(id) ? tracked_.at(id).record.stop.grace_ms : 0;
  }
  /// Those with no keepers that carry the streams of an instance, which would be cut if they were closed.
  [[nodiscard]] std::set<std::string> backends_with_streams() const;
  /// Why its start failed, if that was because its backend was away.
  [[nodiscard]] std::optional<Error> outage(const std::string& id) const {
    return knows(id) ? tracked_.at(id).outage : std::nullopt;
  }
  /// Those that are, or may be, running.
  [[nodiscard]] std::vector<const InstanceRecord*> unended() const;
  /// `handler` runs after each has been removed.
  void on_removed(std::function<void(const InstanceRecord&)> handler) { removed_ = std::move(handler); }
  /// Whether it is being destroyed by a backend that will soon have done so, or have failed. Fails once its backend has
  /// long been unable to stop it or to destroy it.
  [[nodiscard]] Result<bool> is_going(const std::string& id) const;
  /// How many are being removed.
  [[nodiscard]] size_t removals() const;

 private:
  enum class Stage { starting, in_doubt, alive, ended, removing };
  using Time = Deadline::Clock::time_point;
  struct Doubt {
    Error why;
    Time lasting_from = Time::max();
    EventLoop::Ticket timer;
  };
  struct Tracked {
    InstanceRecord record;
    backends::LoadedBackend* backend = nullptr;  ///< Null when it is no longer loaded. The instance is then left alone.
    Observer observer;
    Stage stage = Stage::in_doubt;
    std::string start_error;
    std::optional<Error> outage;
    std::optional<Doubt> doubt;
    bool has_streams = false;
    bool awaits_removal = false;
    std::optional<Error> destroy_error;
    bool unstoppable = false;  ///< Its last stop failed.
    bool seen_alive = false;
    bool may_be_paused = false;  ///< By an export that an earlier daemon did not finish.
    bool listing = false;
    bool stale = false;  ///< It may have changed since the call in progress began.
    EventLoop::Ticket retry;
    EventLoop::Ticket kill;
    Time kill_time;
    Time alive_since;
    EventLoop::Ticket slow_listing;
    std::shared_ptr<LogMirror> log;
    images::ImageLease image;
    std::string message;
    EventLoop::Ticket message_due;
  };

  Tracked& track(const InstanceRecord& record, Observer observer);
  Tracked* find(const std::string& id);
  void connect(Tracked& instance);
  /// `asked` is when the call that failed was made.
  void raise_doubt(Tracked& instance, const Error& why, Time asked);
  static void clear_doubt(Tracked& instance);
  void mark_alive(Tracked& instance, const NetworkStatus& where);
  void pass_on_message(const std::string& backend, const MessageRequest& said);
  void report_end(const std::string& id, const ExitRecord& exit);
  void refresh(const std::string& id);
  void observe(Tracked& instance, const Result<ListReply>& listing, Time asked);
  void send_signal(const std::string& id, int signal);
  void schedule_sweep(const std::string& backend, std::chrono::milliseconds delay);
  void sweep(const std::string& name);

  EventLoop& loop_;
  backends::Registry& registry_;
  store::Store& store_;
  network::Network& network_;
  images::Images& images_;
  std::string log_root_;
  std::function<void(const InstanceRecord&)> removed_ = [](const InstanceRecord& /*record*/) {};
  VolumeLocks volume_locks_;
  std::map<std::string, Tracked> tracked_;
  std::map<std::string, EventLoop::Ticket> sweeps_;  ///< By backend, while it has instances.
};

}  // namespace berth::runtime
