// SPDX-License-Identifier: Apache-2.0
#include "support/connection.hpp"

#include <sys/socket.h>

namespace berth {

Result<size_t> Connection::read(std::span<char> buffer) {
  if (unread_.empty()) return receive(buffer);
  const size_t count = unread_.copy(buffer.data(), buffer.size());
  unread_.erase(0, count);
  return count;
}

Result<> Connection::write(std::string_view data) {
  while (!data.empty()) data.remove_prefix(BERTH_TRY(send(data)));
  return {};
}

void Connection::finish_writing() { ::shutdown(fd(), SHUT_WR); }

bool Connection::hung_up() const {
  pollfd watched{fd(), POLLRDHUP, 0};
  return ::poll(&watched, 1, 0) > 0;
}

Result<> Connection::wait(short events) const {
  Deadline limit = deadline_;
  if (timeout_) limit.at = std::min(limit.at, Deadline::in(*timeout_).at);
  return limit.wait(fd(), events);
}

Result<size_t> Connection::receive(std::span<char> buffer) {
  for (;;) {
    const ssize_t count = ::recv(fd(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count >= 0) return static_cast<size_t>(count);
    if (errno != EAGAIN) return fail(Status::unavailable, cannot("read from the connection").message);
    BERTH_TRY(wait(POLLIN));
  }
}

Result<size_t> Connection::send(std::string_view data) {
  for (;;) {
    const ssize_t count = ::send(fd(), data.data(), data.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count >= 0) return static_cast<size_t>(count);
    if (errno != EAGAIN) return fail(Status::unavailable, cannot("write to the connection").message);
    BERTH_TRY(wait(POLLOUT));
  }
}

}  // namespace berth
