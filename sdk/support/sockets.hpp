// SPDX-License-Identifier: Apache-2.0
// Unix sockets, and JSON messages with descriptors over them.
#pragma once

#include <sys/socket.h>

#include <span>

#include "support/json.hpp"

namespace berth {

struct SocketPair {
  Fd near, far;
};
Result<SocketPair> make_socket_pair(int type = SOCK_STREAM);

/// The path may be longer than sockaddr_un allows. The socket does not block.
Result<Fd> listen_unix(const std::string& path, mode_t mode);
/// With SOCK_NONBLOCK in `flags` it fails, rather than wait, when the listener's queue is full.
Result<Fd> connect_unix(const std::string& path, int flags = 0);

/// One sendmsg(). Returns how many bytes went.
Result<size_t> send_with_descriptors(int socket, std::string_view data, std::span<const int> descriptors,
                                     const Deadline& deadline = {});
/// One recvmsg(). Returns 0 at the end.
Result<size_t> receive_with_descriptors(int socket, std::span<char> buffer, std::vector<SharedFd>& descriptors,
                                        const Deadline& deadline = {});

/// Far above the largest real message, which is a listing of some thousand instances.
inline constexpr uint32_t max_message_bytes = 16 << 20;

/// A message is its length, as four bytes in the machine's order, and then JSON text. One sender at a time.
Result<> send_message(int socket, const Json& message, const Deadline& deadline = {});
/// Fails with Status::unavailable when the peer has gone.
Result<Json> receive_message(int socket, const Deadline& deadline = {});

template <class T>
Result<> send_as(int socket, const T& value, const Deadline& deadline = {}) {
  return send_message(socket, BERTH_TRY(to_message(value)), deadline);
}

template <class T>
Result<T> receive_as(int socket, const Deadline& deadline = {}) {
  return from_json<T>(BERTH_TRY(receive_message(socket, deadline)));
}

}  // namespace berth
