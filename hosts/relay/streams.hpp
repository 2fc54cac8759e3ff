// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <sys/eventfd.h>

#include <list>

#include "core/model/syntax/address.hpp"
#include "hosts/relay/poller.hpp"

namespace berth::relay {

/// The TCP connections that are being passed on.
class Streams {
 public:
  explicit Streams(Poller& poller) : poller_(poller) {}

  /// Takes one connection, and joins it to a new one to `entrance`.
  void accept(int listener, const Endpoint& entrance);
  [[nodiscard]] bool empty() const { return streams_.empty(); }

 private:
  struct End {
    Fd socket;
    std::string unsent;  ///< What came from it, and the other has yet to take.
    bool finished = false;
    bool connected = false;
  };
  using Stream = std::array<End, 2>;

  /// Returns false when the stream has broken.
  static bool copy(End& from, End& to);
  void pump(std::list<Stream>::iterator stream);

  Poller& poller_;
  std::list<Stream> streams_;
  Fd spare_{::eventfd(0, EFD_CLOEXEC)};  ///< Given up to turn a client away when no descriptor is left.
};

}  // namespace berth::relay
