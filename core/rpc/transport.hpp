// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/rpc/protocol.hpp"

namespace berth::rpc {

struct Peer {
  std::string id;
  std::string key;  ///< Empty accepts any.
  std::string address;
};

struct Answer {
  /// How far the call certainly got. After `unanswered` it may have been carried out, or may yet be.
  enum class Reach { unsent, unanswered, answered };

  Reach reach = Reach::unsent;
  Result<Json> body = Error{};
  std::string key;         ///< Of whoever was at the address.
  std::string address;     ///< What the peer's host name led to.
  bool outranked = false;  ///< The peer has heard from a later leader.

  [[nodiscard]] bool refused() const { return reach == Reach::answered && !body; }
};

/// Carries calls to nodes. It proves both ends, and delivers a call at most once, but perhaps late.
class NodeTransport {
 public:
  virtual ~NodeTransport() = default;
  /// `heard` runs once, later, on the caller's thread.
  virtual void call(const Peer& peer, NodeCall call, int64_t timeout_ms, std::function<void(Answer)> heard) = 0;
};

}  // namespace berth::rpc
