#pragma once

#include <deque>

#include "core/backends/plugin.hpp"
#include "core/base/event_loop.hpp"
#include "internal/worker_pool.hpp"
#include "support/files.hpp"

namespace berth::backends {

/// The one path by which a backend is called. Use it on the loop's thread, where replies also arrive.
///
/// Calls run on the backend's own bounded pool, so one that is stuck stalls only itself. Those with the same key run
/// one at a time, in order, and `stop` and `destroy` cancel the earlier ones of other kinds. A caller hears by the
/// deadline, but the next call with that key waits until the plugin has really returned.
class Dispatcher {
 public:
  using Done = std::function<void(Result<Json>)>;
  static constexpr size_t max_concurrent_calls = 16;
  /// Besides those. A pull or a volume's tar goes at the pace of a registry or a client, which may stall.
  static constexpr size_t max_concurrent_transfers = 16;

  Dispatcher(std::unique_ptr<Plugin> plugin, EventLoop& loop) : plugin_(std::move(plugin)), loop_(loop) {}

  void call(const std::string& operation, const std::string& key, Result<Json> request, std::chrono::milliseconds time,
            Done done);

  template <class Request, class Reply>
  void call(const Operation<Request, Reply>& operation, const std::string& key,
            const std::type_identity_t<Request>& request, std::chrono::milliseconds time,
            std::type_identity_t<std::function<void(Result<Reply>)>> done) {
    call(operation.name, key, to_message(request), time, [name = operation.name, done](Result<Json> reply) {
      done(reply ? from_json<Reply>(*reply).within("the backend's reply to ", name, " is malformed") : reply.error());
    });
  }

  /// Keeps an instance's execs waiting, with no deadline, until they are released. So a short pause fails none.
  void hold_execs(const std::string& id) { held_execs_[id]; }
  void release_execs(const std::string& id);

  /// Once the loop has stopped: cancels what is running, and closes the plugin if that ends in time.
  void close(const Deadline& deadline);

 private:
  struct Pending {
    std::string operation;
    std::string key;
    Json request;
    Deadline deadline;
    Done done;                   ///< Empty once the caller has heard.
    std::optional<Flag> cancel;  ///< Set once it runs.
    EventLoop::Ticket timer;
    bool is_transfer = false;
  };
  using Call = std::shared_ptr<Pending>;
  struct Lane {
    size_t width = 0;
    size_t running = 0;
    std::deque<Call> ready;
  };

  Lane& lane_of(const Call& call) { return call->is_transfer ? transfers_ : calls_; }
  void start_ready();
  void run(const Call& call);
  void retire(const Call& call);
  void abandon(const Call& call, const Error& why);
  void watch_overdue(const Call& call);

  std::unique_ptr<Plugin> plugin_;
  EventLoop& loop_;
  std::map<std::string, std::deque<Call>> lines_;  ///< The first of each is running or ready.
  std::map<std::string, std::vector<std::function<void()>>> held_execs_;
  Lane calls_{max_concurrent_calls};
  Lane transfers_{max_concurrent_transfers};
  WorkerPool workers_{max_concurrent_calls + max_concurrent_transfers};
};

}  // namespace berth::backends
