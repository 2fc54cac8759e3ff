// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/build/context/requester.hpp"
#include "internal/worker_pool.hpp"
#include "support/files.hpp"

namespace berth::build {

/// A socket that stands for one of the requester's SSH agents, for as long as this lives.
class AgentSocket {
 public:
  static Result<std::unique_ptr<AgentSocket>> open(Requester& requester, const std::string& id,
                                                   const std::string& path);
  AgentSocket(Requester& requester, std::string id, Fd listener, Flag closing);
  AgentSocket(const AgentSocket&) = delete;
  AgentSocket& operator=(const AgentSocket&) = delete;
  ~AgentSocket() { closing_.raise(); }

 private:
  Result<> serve(Fd socket);

  Requester& requester_;
  std::string id_;
  Fd listener_;
  Flag closing_;
  WorkerPool threads_{16};
};

}  // namespace berth::build
