#include "core/network/resolver_sockets.hpp"

#include <sys/syscall.h>

#include "support/files.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

/// A resolver holds its folder open as this descriptor, and binds its sockets before it has opened many more.
constexpr int resolver_folder_fd = 4;
constexpr int resolver_last_socket_fd = 15;

int socket_option(int socket, int option) {
  int value = 0;
  socklen_t size = sizeof value;
  ::getsockopt(socket, SOL_SOCKET, option, &value, &size);
  return value;
}

bool is_bound_to(int socket, const Endpoint& endpoint) {
  sockaddr_in place{};
  socklen_t size = sizeof place;
  return ::getsockname(socket, reinterpret_cast<sockaddr*>(&place), &size) == 0 && place.sin_family == AF_INET &&
         Endpoint{{ntohl(place.sin_addr.s_addr)}, ntohs(place.sin_port)} == endpoint;
}

Result<pid_t> find_resolver(const std::string& folder) {
  const std::string wanted = BERTH_TRY(real_path(folder));
  const auto names = BERTH_TRY(list_folder("/proc"));
  for (const std::string& name : names) {
    const auto pid = parse_integer<pid_t>(name);
    if (pid && read_link(AT_FDCWD, cat("/proc/", name, "/fd/", resolver_folder_fd)).value_or("") == wanted) return *pid;
  }
  return fail(Status::not_found, "the resolver's process cannot be found");
}

}  // namespace

Result<std::vector<Fd>> copy_resolver_sockets(const std::string& folder, const Endpoint& endpoint) {
  const Fd resolver = open_pidfd(BERTH_TRY(find_resolver(folder)));
  std::vector<Fd> sockets(2);
  for (int number = resolver_folder_fd + 1; number <= resolver_last_socket_fd; ++number) {
    Fd copy(static_cast<int>(::syscall(SYS_pidfd_getfd, resolver.get(), number, 0)));
    if (!copy && errno != EBADF) return cannot("take over the resolver's sockets");
    if (!copy || !is_bound_to(copy.get(), endpoint)) continue;
    if (socket_option(copy.get(), SO_TYPE) == SOCK_DGRAM) {
      sockets.front() = std::move(copy);
    } else if (socket_option(copy.get(), SO_ACCEPTCONN) != 0) {
      sockets.back() = std::move(copy);
    }
  }
  if (!sockets.front() || !sockets.back()) return fail(Status::not_found, "the resolver's sockets cannot be found");
  return sockets;
}

}  // namespace berth
