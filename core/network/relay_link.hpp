// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/base/event_loop.hpp"
#include "core/model/protocol/relay.hpp"

namespace berth::network {

/// The daemon's hold on the relay process, which runs only while some port is published. Use it on the loop's thread.
class RelayLink {
 public:
  RelayLink(EventLoop& loop, std::string program, std::string folder)
      : loop_(loop), program_(std::move(program)), folder_(std::move(folder)) {}

  /// When this returns, exactly these are held, but for the failures(). It costs next to nothing if that was so
  /// already. It replaces a relay that has died, or that is of another build.
  Result<> hold(const relay::Holdings& holdings);
  /// What it was last told to hold.
  [[nodiscard]] relay::Holdings held() const { return held_.value_or(relay::Holdings()); }
  /// By service, why some of its ports are not held. The next hold() tries them again.
  [[nodiscard]] const StringMap& failures() const { return failures_; }

 private:
  Result<relay::Report> connect();
  Result<> start();

  EventLoop& loop_;
  std::string program_;
  std::string folder_;
  Fd connection_;
  std::optional<relay::Holdings> held_;
  StringMap failures_;
};

}  // namespace berth::network
