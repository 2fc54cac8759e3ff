// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <thread>

#include "core/engine/client.hpp"
#include "support/files.hpp"

namespace berth::engine {

/// Raises a flag when a client leaves, or when this goes. Unlike the client's socket, the flag ignores what it sends.
class DepartureWatch {
 public:
  DepartureWatch(const Client& client, const Flag& flag)
      : flag_(flag), thread_([flag, socket = client.connection.fd()] {
          if (Deadline{.cancel_fd = flag.fd()}.wait(socket, POLLRDHUP)) flag.raise();
        }) {}
  DepartureWatch(const DepartureWatch&) = delete;
  DepartureWatch& operator=(const DepartureWatch&) = delete;
  ~DepartureWatch() {
    flag_.raise();
    thread_.join();
  }

 private:
  Flag flag_;
  std::thread thread_;
};

}  // namespace berth::engine
