// SPDX-License-Identifier: Apache-2.0
// The answering end of signed calls. Each call and each receipt is one event frame, on TLS that both keys have proved.
#pragma once

#include <mutex>

#include "core/rpc/acceptor.hpp"
#include "core/rpc/protocol.hpp"
#include "core/trust/envelope.hpp"
#include "support/dial.hpp"

namespace berth::rpc {

/// Far above the inventory of the most instances that a node can have.
inline constexpr uint32_t max_sealed_bytes = 64 << 20;

/// A call whose envelope was in order.
struct AdmittedCall : NodeCall {
  std::string caller;
  Connection& connection;
  std::function<Result<>(Result<Json> outcome)> reply;
};

/// It must outlive the loop's run.
class CallServer {
 public:
  struct Handlers {
    std::function<Result<>(int64_t epoch, const std::string& caller)> check_epoch;
    /// On the connection's own thread. Returns whether another call may follow.
    std::function<bool(AdmittedCall&)> serve;
  };

  explicit CallServer(const trust::Identity& identity) : identity_(identity), replay_guard_(identity.id()) {}

  Result<> listen(const Endpoint& endpoint);
  void start(EventLoop& loop, Handlers handlers);
  /// The keys that are obeyed. Any thread.
  void set_callers(Strings keys);
  [[nodiscard]] bool has_callers();

 private:
  static constexpr size_t max_connections = 1024;

  void converse(Fd socket);
  bool is_listed(const std::string& key);
  Result<trust::Envelope> admit(const std::string& key, const std::string& sealed);

  const trust::Identity& identity_;
  std::optional<KeyedTls> tls_;
  Handlers handlers_;
  std::mutex mutex_;
  trust::ReplayGuard replay_guard_;
  Strings callers_;
  std::string complaint_;
  Acceptor acceptor_{max_connections};
};

}  // namespace berth::rpc
