#include "support/namespaces.hpp"

#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>

#include <cstdlib>

#include "support/files.hpp"

namespace berth {

Result<Fd> NetworkVisit::current() { return open_file("/proc/thread-self/ns/net", O_RDONLY); }

Result<NetworkVisit> NetworkVisit::enter(int network_namespace) {
  Fd home = BERTH_TRY(current());
  if (::setns(network_namespace, CLONE_NEWNET) != 0) return cannot("enter a network namespace");
  return NetworkVisit(std::move(home));
}

Result<NetworkVisit> NetworkVisit::enter_new() {
  Fd home = BERTH_TRY(current());
  if (::unshare(CLONE_NEWNET) != 0) return cannot("make a network namespace");
  return NetworkVisit(std::move(home));
}

NetworkVisit::~NetworkVisit() {
  // A pooled thread left behind would do the node's work on a workload's network.
  if (home_ && ::setns(home_.get(), CLONE_NEWNET) != 0) std::abort();
}

Result<> prepare_network_namespace() {
  const Fd socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq loopback{{"lo"}, {}};
  loopback.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
  if (::ioctl(socket.get(), SIOCSIFFLAGS, &loopback) != 0) return cannot("bring loopback up");
  BERTH_TRY(write_setting("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0"));
  return write_setting("/proc/sys/net/ipv4/ping_group_range", "0 2147483647");
}

Result<Fd> make_network_namespace() {
  const NetworkVisit visit = BERTH_TRY(NetworkVisit::enter_new());
  BERTH_TRY(prepare_network_namespace());
  return NetworkVisit::current();
}

}  // namespace berth
