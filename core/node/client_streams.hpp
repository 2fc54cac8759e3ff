// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/start.hpp>
#include <functional>

#include "core/engine/client.hpp"
#include "core/model/job.hpp"
#include "support/sockets.hpp"

namespace berth::node {

/// A workload's input, of which `near` is the node's end and does not block. If that is just closed, the backend finds
/// the input reset and not ended.
Result<SocketPair> open_resettable_input();
void end_resettable_input(Fd& near);

/// The node's ends of a workload's streams, carried to and from a client.
class ClientStreams {
 public:
  /// Returns the backend's ends too.
  static Result<std::pair<ClientStreams, Streams>> open(bool with_input, bool with_control);
  /// For a job, which outlives the daemon. Unless end_input() is called, its backend finds its input reset and not
  /// ended.
  static Result<std::pair<ClientStreams, Streams>> open_for(const JobSpec& spec);

  /// Carries frames until `ended()` holds and the output has run out. `news` is readable when that may have changed.
  Result<> carry(engine::Client& client, int news, const std::function<bool()>& ended);

  void end_input();
  /// `handler` runs once the client has ended its input, and all of that has been handed on.
  void on_input_ended(std::function<void()> handler) { input_ended_ = std::move(handler); }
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
  std::function<void()> input_ended_ = [] {};
  bool exited_ = false;
  std::optional<int> exit_code_;
};

}  // namespace berth::node
