// SPDX-License-Identifier: Apache-2.0
#include "core/network/resolver_link.hpp"

#include <sys/syscall.h>

#include "core/base/lasting_helper.hpp"
#include "core/base/log.hpp"
#include "core/network/helper_start.hpp"
#include "support/files.hpp"
#include "support/process.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"

namespace berth::network {
namespace {

/// A resolver binds its sockets before it has opened many.
constexpr int resolver_last_socket_fd = 15;

Result<pid_t> find_resolver(const std::string& folder) {
  const std::string wanted = BERTH_TRY(real_path(folder));
  const auto names = BERTH_TRY(list_folder("/proc"));
  for (const std::string& name : names) {
    const auto pid = parse_integer<pid_t>(name);
    if (pid && read_link(AT_FDCWD, cat("/proc/", name, "/fd/", lasting_helper::folder_fd)).value_or("") == wanted)
      return *pid;
  }
  return fail(Status::not_found, "the resolver's process cannot be found");
}

/// Whether the resolver of this folder is running the file that is now at `program`.
bool runs_program(const std::string& folder, const std::string& program) {
  const auto resolver = find_resolver(folder);
  struct stat running {};
  struct stat installed {};
  if (!resolver || ::stat(cat("/proc/", *resolver, "/exe").c_str(), &running) != 0) return true;
  return ::stat(program.c_str(), &installed) != 0 ||
         (running.st_dev == installed.st_dev && running.st_ino == installed.st_ino);
}

/// The UDP and the TCP socket, in that order, at which the resolver of this folder answers. It needs no help from the
/// resolver, so that may be of any version.
Result<std::vector<Fd>> copy_resolver_sockets(const std::string& folder, const Endpoint& endpoint) {
  const Fd resolver = open_pidfd(BERTH_TRY(find_resolver(folder)));
  std::vector<Fd> sockets(2);
  for (int number = lasting_helper::folder_fd + 1; number <= resolver_last_socket_fd; ++number) {
    Fd copy(static_cast<int>(::syscall(SYS_pidfd_getfd, resolver.get(), number, 0)));
    if (!copy && errno != EBADF) return cannot("take over the resolver's sockets");
    if (!copy || Endpoint::of_socket(copy.get()) != endpoint) continue;
    if (socket_option(copy.get(), SOL_SOCKET, SO_TYPE) == SOCK_DGRAM) {
      sockets.front() = std::move(copy);
    } else if (socket_option(copy.get(), SOL_SOCKET, SO_ACCEPTCONN) != 0) {
      sockets.back() = std::move(copy);
    }
  }
  if (!sockets.front() || !sockets.back()) return fail(Status::not_found, "the resolver's sockets cannot be found");
  return sockets;
}

}  // namespace

using namespace std::chrono_literals;

Result<dns::ResolverGreeting> ResolverLink::connect() {
  connection_ = BERTH_TRY(connect_unix(folder_ + "/socket"));
  return receive_as<dns::ResolverGreeting>(connection_.get(), Deadline::in(5s));
}

Result<> ResolverLink::start(Address gateway) {
  gateway_ = gateway;
  const auto greeting = connect();
  const bool in_place = greeting && greeting->address == gateway.text() &&
                        greeting->network_namespace == lasting_helper::network_namespace();
  outdated_ = in_place && (greeting->version != dns::resolver_protocol_version || !runs_program(folder_, program_));
  return in_place ? adopt(*greeting) : start_anew({});
}

Result<> ResolverLink::start_anew(const std::vector<Fd>& sockets) {
  end();
  std::vector<int> descriptors;
  for (const Fd& socket : sockets) descriptors.push_back(socket.get());
  BERTH_TRY(start_helper(loop_, {program_, gateway_.text()}, folder_, descriptors));
  return adopt(BERTH_TRY(connect().within("the resolver did not start")));
}

Result<> ResolverLink::adopt(const dns::ResolverGreeting& greeting) {
  if (!greeting.error.empty()) return fail(Status::unavailable, greeting.error);
  port_ = static_cast<uint16_t>(greeting.port);
  published_.reset();
  // It sends nothing more, so this is its end.
  loop_.while_readable(connection_, [this, watched = connection_] {
    if (watched.get() != connection_.get()) return false;  // It was replaced on purpose.
    log::warning("the resolver has gone; starting another");
    retry_ = loop_.after(10ms, [this] { restart(); });
    return false;
  });
  return {};
}

void ResolverLink::restart() {
  const auto started = start(gateway_);
  if (started) return restarted_();
  log::error("cannot start the resolver: ", started.error().message);
  retry_ = loop_.after(2s, [this] { restart(); });
}

// Queries wait in the sockets, which stay open throughout, until the new resolver has its table.
void ResolverLink::upgrade() {
  log::info("replacing the resolver, which is of another build");
  auto sockets = copy_resolver_sockets(folder_, {gateway_, port_});
  if (!sockets) log::warning("names will not resolve for a moment: ", sockets.error().message);
  const auto started = start_anew(sockets.value_or({}));
  outdated_ = false;
  if (started) return;
  log::error("cannot start the resolver: ", started.error().message);
  retry_ = loop_.after(10ms, [this] { restart(); });
}

void ResolverLink::end() {
  if (!connection_) (void)connect();
  if (connection_ && send_as(connection_.get(), dns::NameTable{.quit = true}, Deadline::in(1s)))
    (void)Deadline::in(1s).wait(connection_.get(), POLLRDHUP);
  connection_ = {};
}

void ResolverLink::publish(const dns::NameTable& table) {
  if (outdated_) upgrade();
  if (!connection_ || table == published_) return;
  if (!published_) published_.emplace();
  const dns::NameTable message = table.since(*published_);
  published_->update(message);
  // After half a message nothing more can be sent. Hanging up brings a new connection.
  if (!send_as(connection_.get(), message, Deadline::in(2s))) ::shutdown(connection_.get(), SHUT_RDWR);
}

}  // namespace berth::network
