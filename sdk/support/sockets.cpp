// SPDX-License-Identifier: Apache-2.0
#include "support/sockets.hpp"

#include <sys/un.h>

#include "support/files.hpp"

namespace berth {
namespace {

constexpr size_t max_descriptors = 64;

struct ControlBuffer {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(max_descriptors * sizeof(int))> bytes{};
};

/// Calls bind() or connect(), reaching a long path through its open folder.
int at_address(decltype(&::connect) act, int socket, const std::string& path) {
  sockaddr_un address{AF_UNIX, {}};
  Fd folder;
  std::string reachable = path;
  if (path.size() >= sizeof address.sun_path) {
    folder.reset(::open(parent_of(path).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!folder) return -1;
    reachable = path_through(folder.get(), base_name(path));
  }
  if (reachable.size() >= sizeof address.sun_path) {
    errno = ENAMETOOLONG;
    return -1;
  }
  reachable.copy(address.sun_path, reachable.size());
  return act(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address);
}

Result<> receive_exactly(int socket, std::span<char> buffer, std::vector<SharedFd>& descriptors,
                         const Deadline& deadline) {
  while (!buffer.empty()) {
    const size_t count = BERTH_TRY(receive_with_descriptors(socket, buffer, descriptors, deadline));
    if (count == 0) return fail(Status::unavailable, "the other end has gone");
    buffer = buffer.subspan(count);
  }
  return {};
}

}  // namespace

Result<SocketPair> make_socket_pair(int type) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()) != 0) return cannot("make a socket pair");
  return SocketPair{Fd(ends[0]), Fd(ends[1])};
}

Result<Fd> listen_unix(const std::string& path, mode_t mode) {
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  // The file takes the socket's mode, so it is never open to others, even for a moment.
  if (!socket || ::fchmod(socket.get(), mode) != 0 || at_address(::bind, socket.get(), path) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0)
    return cannot("listen on ", path);
  return socket;
}

Result<Fd> connect_unix(const std::string& path, int flags) {
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0));
  if (!socket || at_address(::connect, socket.get(), path) != 0) return cannot("connect to ", path);
  return socket;
}

Result<size_t> send_with_descriptors(int socket, std::string_view data, std::span<const int> descriptors,
                                     const Deadline& deadline) {
  if (descriptors.size() > max_descriptors) return invalid("a message holds at most ", max_descriptors, " descriptors");
  iovec bytes{const_cast<char*>(data.data()), data.size()};
  ControlBuffer control;
  msghdr message{.msg_iov = &bytes, .msg_iovlen = 1};
  if (!descriptors.empty()) {
    message.msg_control = control.bytes.data();
    message.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
    auto* header = reinterpret_cast<cmsghdr*>(control.bytes.data());
    header->cmsg_len = CMSG_LEN(descriptors.size_bytes());
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), descriptors.data(), descriptors.size_bytes());
  }
  for (;;) {
    const ssize_t count = ::sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count >= 0) return static_cast<size_t>(count);
    if (errno != EAGAIN) return cannot("send a message");
    BERTH_TRY(deadline.wait(socket, POLLOUT));
  }
}

Result<size_t> receive_with_descriptors(int socket, std::span<char> buffer, std::vector<SharedFd>& descriptors,
                                        const Deadline& deadline) {
  iovec bytes{buffer.data(), buffer.size()};
  ControlBuffer control;
  msghdr message{
      .msg_iov = &bytes, .msg_iovlen = 1, .msg_control = control.bytes.data(), .msg_controllen = control.bytes.size()};
  ssize_t count = 0;
  while ((count = ::recvmsg(socket, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT)) < 0) {
    if (errno == ECONNRESET) return size_t{0};
    if (errno != EAGAIN) return cannot("receive a message");
    BERTH_TRY(deadline.wait(socket));
  }
  for (cmsghdr* header = CMSG_FIRSTHDR(&message); header != nullptr; header = CMSG_NXTHDR(&message, header)) {
    if (header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS) continue;
    for (size_t offset = 0; CMSG_LEN(offset) < header->cmsg_len; offset += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(header) + offset, sizeof fd);
      descriptors.emplace_back(Fd(fd));
    }
  }
  if ((message.msg_flags & MSG_CTRUNC) != 0)
    return fail(Status::failed, "cannot receive descriptors: too many are open");
  return static_cast<size_t>(count);
}

Result<> send_message(int socket, const Json& message, const Deadline& deadline) {
  std::vector<int> descriptors;
  std::string frame = message.text(&descriptors);
  if (frame.size() > max_message_bytes) return invalid("a message is larger than ", max_message_bytes, " bytes");
  const auto length = static_cast<uint32_t>(frame.size());
  frame.insert(0, reinterpret_cast<const char*>(&length), sizeof length);
  for (std::string_view left = frame; !left.empty(); descriptors.clear())
    left.remove_prefix(BERTH_TRY(send_with_descriptors(socket, left, descriptors, deadline)));
  return {};
}

Result<Json> receive_message(int socket, const Deadline& deadline) {
  std::vector<SharedFd> descriptors;
  uint32_t length = 0;
  BERTH_TRY(receive_exactly(socket, {reinterpret_cast<char*>(&length), sizeof length}, descriptors, deadline));
  if (length > max_message_bytes) return invalid("a message is larger than ", max_message_bytes, " bytes");
  std::string text(length, '\0');
  BERTH_TRY(receive_exactly(socket, text, descriptors, deadline));
  return Json::parse(text, &descriptors);
}

}  // namespace berth
