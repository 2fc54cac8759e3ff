// SPDX-License-Identifier: Apache-2.0
#include "core/base/service_unit.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <berth/fd.hpp>
#include <cstdlib>

namespace berth {

// One datagram, by a protocol that systemd keeps stable. Its library would bring five others into every daemon.
void notify_service_manager(std::string_view state) {
  const char* named = std::getenv("NOTIFY_SOCKET");
  const std::string_view path = named != nullptr ? named : "";
  sockaddr_un address{AF_UNIX, {}};
  if (path.empty() || path.size() >= sizeof address.sun_path) return;
  path.copy(address.sun_path, path.size());
  if (path.starts_with('@')) address.sun_path[0] = '\0';
  const Fd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ::sendto(socket.get(), state.data(), state.size(), MSG_NOSIGNAL, reinterpret_cast<const sockaddr*>(&address),
           sizeof(sa_family_t) + path.size());
}

}  // namespace berth
