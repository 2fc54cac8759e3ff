// SPDX-License-Identifier: Apache-2.0
// What berthd and berth-holder say to each other. A holder outlives its daemon, and a new build does not replace it, so
// these only ever gain optional fields.
#pragma once

#include <berth/start.hpp>

namespace berth::holder {

/// Its one message on each connection.
struct Greeting {
  std::vector<SharedFd> sockets;  ///< In the order in which it was given them.

  void fields(auto& field) { field.required("sockets", sockets); }
};

struct Order {
  bool quit = false;

  void fields(auto& field) { field.optional("quit", quit); }
};

}  // namespace berth::holder
