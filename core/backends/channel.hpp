// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <mutex>

#include "core/backends/plugin.hpp"
#include "internal/worker_pool.hpp"
#include "support/files.hpp"

namespace berth::backends {

inline constexpr Cause channel_closed{"channel_closed"};

/// Named calls in both directions over one socket, with deadlines, cancellation and descriptors. The daemon calls
/// operations through it, and the runner calls services.
class CallChannel {
 public:
  CallChannel(Fd socket, NamedCall answer) : socket_(std::move(socket)), answer_(std::move(answer)) {}

  /// Receives until the other end has gone. Calls then fail with Status::unavailable.
  void serve();
  /// Makes serve() return.
  void close();
  [[nodiscard]] bool closed() const;

  /// Waits for the reply, even past the deadline: only a reply, or the other end's death, shows that the call is over.
  Result<Json> call(const std::string& name, const Json& request, const Deadline& deadline);

 private:
  struct Outgoing {
    Flag answered;
    Json reply;
  };
  static constexpr size_t max_concurrent_calls = 64;

  Result<> send(const Json& message);
  void begin_answering(Json message);

  const Fd socket_;
  const NamedCall answer_;
  std::mutex send_mutex_;
  mutable std::mutex mutex_;
  bool closed_ = false;
  int64_t last_id_ = 0;
  std::map<int64_t, Outgoing> outgoing_;
  std::map<int64_t, Flag> incoming_;
  WorkerPool workers_{max_concurrent_calls};
};

}  // namespace berth::backends
