// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <string>

namespace berth {

/// The queries that are waiting on a UDP socket, and their replies, each moved in one system call.
class Datagrams {
 public:
  static constexpr size_t most = 32;

  /// Returns how many there are, and forgets the last batch.
  size_t receive(int socket);
  [[nodiscard]] const sockaddr_in& source(size_t index) const { return sources_[index]; }
  [[nodiscard]] std::string_view packet(size_t index) const { return {packets_[index].data(), lengths_[index]}; }

  void reply(size_t index, std::string text) { replies_[index] = std::move(text); }
  void send_replies(int socket);

 private:
  /// How many replies from this one on can travel together: they go to one client, as those for A and AAAA do, and
  /// have one size, though the last may be shorter.
  [[nodiscard]] size_t train_from(size_t first) const;

  size_t count_ = 0;
  std::array<sockaddr_in, most> sources_;
  std::array<size_t, most> lengths_;
  std::array<std::string, most> replies_;
  std::array<std::array<char, 4096>, most> packets_;  ///< Left unset, so that only pages which are used take memory.
};

}  // namespace berth
