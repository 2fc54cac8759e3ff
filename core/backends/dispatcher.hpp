// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <deque>

#include "core/backends/call_activity.hpp"
#include "core/backends/fault_log.hpp"
#include "core/base/event_loop.hpp"
#include "core/model/back_off.hpp"
#include "internal/worker_pool.hpp"
#include "support/files.hpp"

namespace berth::backends {

/// A plugin, and how to tell that it has hung.
struct WatchedPlugin {
  std::shared_ptr<Plugin> plugin;
  std::shared_ptr<CallActivity> activity = std::make_shared<CallActivity>();
  std::chrono::milliseconds stall_timeout{};  ///< With zero, only deadlines count.
};

/// The one path by which a backend is called. Use it on the loop's thread, where replies also arrive.
///
/// Calls run on the backend's own bounded pool, so one that is stuck stalls only itself. Those with the same key run
/// one at a time, in order, and `stop` and `destroy` cancel the earlier ones of other kinds. A caller hears by the
/// deadline, or once the call has stalled, but the next call with that key waits until the plugin has really returned.
class Dispatcher {
 public:
  using Done = std::function<void(Result<Json>)>;
  static constexpr size_t max_concurrent_calls = 16;
  /// Besides those. A pull or a volume's tar goes at the pace of a registry or a client, which may stall.
  static constexpr size_t max_concurrent_transfers = 16;

  Dispatcher(WatchedPlugin plugin, EventLoop& loop) : current_(std::move(plugin)), loop_(loop) {}

  void call(const std::string& operation, const std::string& key, Result<Json> request, std::chrono::milliseconds time,
            Done done);

  template <class Request, class Reply>
  void call(const Operation<Request, Reply>& operation, const std::string& key,
            const std::type_identity_t<Request>& request, std::chrono::milliseconds time,
            std::type_identity_t<std::function<void(Result<Reply>)>> done) {
    call(operation.name, key, to_message(request), time, [this, name = operation.name, done](Result<Json> reply) {
      if (!reply) return done(faults.note(name, reply.error()));
      auto read = from_json<Reply>(*reply).within("the backend's reply to ", name, " is malformed");
      if (!read) return done(faults.note(name, fail(Status::failed, read.error().message).because(backend_fault)));
      faults.note_success(name);
      done(std::move(read));
    });
  }

  /// Keeps an instance's execs waiting, with no deadline, until they are released. So a short pause fails none.
  void hold_execs(const std::string& id) { held_execs_[id]; }
  void release_execs(const std::string& id);

  /// Holds new calls back until those in progress have ended, closes the plugin, and goes on with `next`. It fails, and
  /// changes nothing, if that would take more than a few seconds.
  void replace(WatchedPlugin next, std::function<void(Result<>)> done);

  /// Once the loop has stopped: cancels what is running, and closes the plugin if that ends in time.
  void close(const Deadline& deadline);

  [[nodiscard]] std::chrono::milliseconds stall_timeout() const { return current_.stall_timeout; }
  [[nodiscard]] std::shared_ptr<CallActivity> activity() const { return current_.activity; }

  FaultLog faults;

 private:
  struct Pending {
    std::string operation;
    std::string key;
    Json request;
    Deadline deadline;
    Done done;                   ///< Empty once the caller has heard.
    std::optional<Flag> cancel;  ///< Set once it runs.
    std::weak_ptr<Plugin> plugin;
    EventLoop::Ticket timer;
    EventLoop::Ticket stall_timer;
    bool is_transfer = false;
    bool overdue = false;  ///< It has ignored its cancellation.
  };
  using Call = std::shared_ptr<Pending>;
  struct Lane {
    size_t width = 0;
    size_t running = 0;
    std::deque<Call> ready;
  };
  struct Replacement {
    WatchedPlugin next;
    std::function<void(Result<>)> done;
    EventLoop::Ticket timer;
  };

  Lane& lane_of(const Call& call) { return call->is_transfer ? transfers_ : calls_; }
  void start_ready();
  void run(const Call& call);
  void retire(const Call& call);
  void abandon(const Call& call, const Error& why);
  void watch_progress(const Call& call, Deadline::Clock::time_point last_sign, std::optional<Effort> before);
  void watch_overdue(const Call& call);
  /// One that has run and may yet answer, or null.
  [[nodiscard]] const Pending* any_in_progress() const;
  void close_replaced();
  void end_replacement(const Result<>& outcome);

  WatchedPlugin current_;
  EventLoop& loop_;
  std::optional<Replacement> replacement_;
  std::map<std::string, std::deque<Call>> lines_;  ///< The first of each is running or ready.
  std::map<std::string, std::vector<std::function<void()>>> held_execs_;
  Lane calls_{max_concurrent_calls};
  Lane transfers_{max_concurrent_transfers};
  WorkerPool workers_{max_concurrent_calls + max_concurrent_transfers + 1};
};

}  // namespace berth::backends
