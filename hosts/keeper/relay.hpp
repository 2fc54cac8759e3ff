// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/fd.hpp>
#include <functional>

namespace berth {

/// Moves bytes from a source to a sink without blocking. While the sink is full the source is left unread, which is
/// what makes a slow client slow the workload down instead of losing its output.
class Relay {
 public:
  using Tap = std::function<void(std::string_view)>;

  /// `tap` sees every byte. With one, the source is read even when there is no sink.
  explicit Relay(Tap tap = {}) : tap_(std::move(tap)) {}

  void set_source(SharedFd source);
  void set_sink(SharedFd sink);

  /// What it is waiting for. The descriptor is negative when that is nothing.
  [[nodiscard]] pollfd interest() const;
  /// Returns false when this step found the source's end. A source that was reset has no end, and only goes silent.
  bool step();
  /// Takes all that the source holds now, however full the sink is.
  void catch_up();
  /// Likewise, and closes the source.
  void drain();
  /// Closes the sink, unless it has yet to take something, or more may come.
  void close_if_idle() {
    if (pending_.empty() && !source_) sink_ = {};
  }
  /// Text of the keeper's own, for the sink alone.
  void add(std::string_view text) { pending_ += sink_ ? text : ""; }

  /// How many bytes sinks have taken.
  [[nodiscard]] int64_t delivered() const { return delivered_; }

 private:
  enum class Read { some, nothing_yet, end };
  Read read();
  void write();

  Tap tap_;
  SharedFd source_;
  SharedFd sink_;
  std::string pending_;
  int64_t delivered_ = 0;
};

}  // namespace berth
