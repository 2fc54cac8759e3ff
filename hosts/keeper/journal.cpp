// SPDX-License-Identifier: Apache-2.0
#include "hosts/keeper/journal.hpp"

#include <endian.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "support/journal.hpp"

namespace berth {
namespace {

/// As on Docker.
constexpr size_t longest_message_bytes = 16 << 10;
/// A journal that is merely behind slows the workload down. One that is stuck must not stop it, or its keeper.
constexpr timeval longest_wait{.tv_sec = 2};

/// In the form that can hold any bytes.
std::string journal_field(std::string_view name, std::string_view value) {
  const uint64_t size = htole64(value.size());
  return cat(name, '\n', std::string_view(reinterpret_cast<const char*>(&size), sizeof size), value, '\n');
}

}  // namespace

Result<> Journal::open(const StringMap& fields) {
  if (fields.empty()) return {};
  if (!has_journal()) return fail(Status::unavailable, "cannot log to the journal, since it is not running");
  for (const auto& [name, value] : fields) fields_ += journal_field(name, value);
  socket_.reset(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (::setsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &longest_wait, sizeof longest_wait) != 0)
    return cannot("open a socket for the journal");
  return {};
}

void Journal::append(keeper::LogStream stream, std::string_view data) {
  if (!socket_) return;
  std::string& held = unended_[stream];
  std::string_view rest = held += data;
  for (size_t end = 0; (end = rest.find('\n')) != std::string_view::npos || rest.size() > longest_message_bytes;) {
    const bool is_partial = end > longest_message_bytes;
    send(stream, rest.substr(0, std::min(end, longest_message_bytes)), is_partial);
    rest.remove_prefix(is_partial ? longest_message_bytes : end + 1);
  }
  held.erase(0, held.size() - rest.size());
}

void Journal::flush() {
  for (const auto& [stream, held] : std::exchange(unended_, {})) {
    if (!held.empty()) send(stream, held, false);
  }
}

// Not connected, so that it reaches a journal that has been restarted.
void Journal::send(keeper::LogStream stream, std::string_view line, bool is_partial) {
  const std::string entry = cat(fields_, stream == keeper::LogStream::errors ? "PRIORITY=3\n" : "PRIORITY=6\n",
                                is_partial ? "CONTAINER_PARTIAL_MESSAGE=true\n" : "", journal_field("MESSAGE", line));
  sockaddr_un address{AF_UNIX, {}};
  journal_socket.copy(address.sun_path, journal_socket.size());
  is_stalled_ = ::sendto(socket_.get(), entry.data(), entry.size(), MSG_NOSIGNAL | (is_stalled_ ? MSG_DONTWAIT : 0),
                         reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0;
}

}  // namespace berth
