// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <map>

#include "core/base/event_loop.hpp"
#include "core/model/syntax/address.hpp"
#include "internal/worker_pool.hpp"

namespace berth::rpc {

/// Gives each connection to a listening socket a thread. It must outlive the loop's run.
class Acceptor {
 public:
  using Serve = std::function<void(Fd socket)>;

  explicit Acceptor(size_t limit) : limit_(limit), threads_(limit) {}

  Result<> listen(const Endpoint& endpoint);
  void adopt(Fd listener) { socket_ = std::move(listener); }
  /// Does nothing if there is no socket. One connection too many is sent `refusal`, and closed. No one IP address may
  /// have more than half of them.
  void start(EventLoop& loop, Serve serve, std::string refusal = {});

 private:
  void watch(EventLoop& loop);
  void take(EventLoop& loop, Fd socket, std::optional<Address> source);

  size_t limit_;
  SharedFd socket_;
  Serve serve_;
  std::string refusal_;
  std::map<Address, size_t> by_source_;
  EventLoop::Ticket pause_;
  WorkerPool threads_;
};

}  // namespace berth::rpc
