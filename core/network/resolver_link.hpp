// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/base/event_loop.hpp"
#include "core/dns/names.hpp"

namespace berth::network {

/// The daemon's hold on the resolver process. Use it on the loop's thread.
class ResolverLink {
 public:
  /// `restarted` is called when a resolver that died has been replaced.
  ResolverLink(EventLoop& loop, std::string program, std::string folder, std::function<void()> restarted)
      : loop_(loop), program_(std::move(program)), folder_(std::move(folder)), restarted_(std::move(restarted)) {}

  /// Takes over a resolver that is running at this address, or else starts one. One of another build goes on
  /// answering until the next publish(), which replaces it.
  Result<> start(Address gateway);
  /// Ends the resolver, even one that an earlier daemon started.
  void end();

  /// Zero when there is none.
  [[nodiscard]] uint16_t port() const { return port_; }
  void publish(const dns::NameTable& table);

 private:
  Result<dns::ResolverGreeting> connect();
  Result<> start_anew(const std::vector<Fd>& sockets);
  Result<> adopt(const dns::ResolverGreeting& greeting);
  void restart();
  void upgrade();

  EventLoop& loop_;
  std::string program_;
  std::string folder_;
  std::function<void()> restarted_;
  SharedFd connection_;
  Address gateway_;
  uint16_t port_ = 0;
  bool outdated_ = false;
  std::optional<dns::NameTable> published_;
  EventLoop::Ticket retry_;
};

}  // namespace berth::network
