#pragma once

#include <berth/start.hpp>
#include <functional>

#include "core/engine/client.hpp"

namespace berth::node {

/// The node's ends of a workload's streams, carried to and from a client.
class ClientStreams {
 public:
  /// Returns the backend's ends too.
  static Result<std::pair<ClientStreams, Streams>> open(bool with_input, bool with_control);

  /// Carries frames until `ended()` holds and the output has run out. `news` is readable when that may have changed.
  Result<> carry(engine::Client& client, int news, const std::function<bool()>& ended);

  /// For an exec: feeds it `input`, and returns its output and errors once it has exited. `client` hanging up ends it.
  Result<std::pair<std::string, std::string>> collect(const std::string& input, int client);

  /// For an exec. The descriptor is readable when has_exited() may have changed.
  [[nodiscard]] int control() const { return control_.get(); }
  bool has_exited();
  [[nodiscard]] std::optional<int> exit_code() const { return exit_code_; }

 private:
  Result<> take_frame(engine::Client& client);
  void feed_input();

  Fd input_;
  Fd output_;
  Fd errors_;
  Fd control_;
  std::string pending_input_;
  bool exited_ = false;
  std::optional<int> exit_code_;
};

}  // namespace berth::node
