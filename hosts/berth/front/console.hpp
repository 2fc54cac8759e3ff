// SPDX-License-Identifier: Apache-2.0
// This process's terminal and standard streams, joined to a stream of frames.
#pragma once

#include <termios.h>

#include <atomic>
#include <berth/start.hpp>
#include <mutex>

#include "hosts/berth/front/client.hpp"

namespace berth {

std::optional<TerminalSize> terminal_size();

/// Passes every key through, Ctrl-C too, while it lives. It does nothing unless standard input is a terminal.
class RawTerminal {
 public:
  explicit RawTerminal(bool wanted);
  RawTerminal(const RawTerminal&) = delete;
  RawTerminal& operator=(const RawTerminal&) = delete;
  ~RawTerminal();

 private:
  std::optional<termios> saved_;
};

/// A connection that carries frames. Any thread may send, and one receives.
class FrameStream {
 public:
  explicit FrameStream(Response response) : response_(std::move(response)) {}

  /// Sends standard input until it ends.
  void send_input();
  [[nodiscard]] bool input_begun() const { return input_begun_; }
  /// Whether all of it has been sent, which is not to say that it has arrived.
  [[nodiscard]] bool input_ended() const { return input_ended_; }
  void send_size();

  struct Printed {
    int64_t output_bytes = 0;
    int64_t errors_bytes = 0;
    std::string last;  ///< The end of it.
  };
  /// Prints output until an event comes, and returns that. A lost connection is Status::unavailable.
  Result<Json> next_event(Printed& printed) const;

 private:
  Result<> send(const std::string& frame);

  Response response_;
  std::mutex send_mutex_;
  std::atomic<bool> input_begun_ = false;
  std::atomic<bool> input_ended_ = false;
};

}  // namespace berth
