#pragma once

#include <berth/start.hpp>
#include <functional>

#include "support/connection.hpp"

namespace berth {

/// The node's ends of a workload's streams, carried to and from a client as frames.
class ClientStreams {
 public:
  /// Returns the backend's ends too.
  static Result<std::pair<ClientStreams, Streams>> open(bool with_input, bool with_control);

  /// Carries frames until `ended()` holds and the output has run out. `news` is readable when that may have changed.
  Result<> carry(Connection& client, int news, const std::function<bool()>& ended);

 private:
  Result<> take_frame(Connection& client);
  void feed_input();

  Fd input_;
  Fd output_;
  Fd errors_;
  Fd control_;
  std::string pending_input_;
};

}  // namespace berth
