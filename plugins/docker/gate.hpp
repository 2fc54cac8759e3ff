#pragma once

#include "plugins/docker/init/protocol.hpp"

namespace berth::docker {

/// The socket at which one run of the init waits. Once this is gone, an init that has not been let through never will
/// be.
class Gate {
 public:
  static Result<std::unique_ptr<Gate>> open(std::string path);
  Gate(std::string path, Fd listener) : path_(std::move(path)), listener_(std::move(listener)) {}
  ~Gate() { ::unlink(path_.c_str()); }

  /// Readable when the init has come. Negative once it has been met.
  [[nodiscard]] int arrival() const { return listener_.get(); }
  Result<Hello> meet(const Deadline& deadline);
  Result<> release(const Go& go, const Deadline& deadline);
  /// Waits until the command's program has been executed, or has failed to be.
  Result<> await_execution(const Deadline& deadline);
  /// Through the init, which passes it on.
  void signal(int number) const;

 private:
  std::string path_;
  Fd listener_;
  Fd connection_;
  Fd process_;
};

}  // namespace berth::docker
