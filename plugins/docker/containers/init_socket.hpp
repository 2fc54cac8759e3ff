// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "plugins/docker/init/protocol.hpp"
#include "support/launch.hpp"
#include "support/process.hpp"
#include "support/sockets.hpp"

namespace berth::docker {

/// The socket at which one run of the init waits. Once this is gone, an init that has not been let through never will
/// be.
class InitSocket {
 public:
  static Result<std::unique_ptr<InitSocket>> open(std::string path);
  InitSocket(std::string path, Fd listener) : path_(std::move(path)), listener_(std::move(listener)) {}
  ~InitSocket() { ::unlink(path_.c_str()); }

  /// Readable when the init has come. Negative once it has been met.
  [[nodiscard]] int arrival() const { return listener_.get(); }
  Result<Hello> meet(const Deadline& deadline);
  Result<> release(const Go& go, const Deadline& deadline) { return send_as(connection_.get(), go, deadline); }
  /// Waits until the command's program has been executed, or has failed to be.
  Result<> await_execution(const Deadline& deadline) { return hear_witness(connection_.get(), deadline); }
  /// Through the init, which passes it on.
  void signal(int number) const { signal_pidfd(process_.get(), number); }

 private:
  std::string path_;
  Fd listener_;
  Fd connection_;
  Fd process_;
};

}  // namespace berth::docker
