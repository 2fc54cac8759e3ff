// SPDX-License-Identifier: Apache-2.0
#include "support/namespaces.hpp"

#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>

#include <cstdlib>

#include "support/files.hpp"
#include "support/text.hpp"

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

StringMap usual_network_sysctls() {
  return {{"net.ipv4.ip_unprivileged_port_start", "0"}, {"net.ipv4.ping_group_range", "0 2147483647"}};
}

Result<> write_sysctls(const StringMap& sysctls) {
  for (const auto& [name, value] : sysctls)
    BERTH_TRY(write_setting("/proc/sys/" + join(split(name, '.'), "/"), value).within("the sysctl ", name));
  return {};
}

Result<> prepare_network_namespace(const StringMap& sysctls) {
  const Fd socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq loopback{{"lo"}, {}};
  loopback.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
  if (::ioctl(socket.get(), SIOCSIFFLAGS, &loopback) != 0) return cannot("bring loopback up");
  return write_sysctls(sysctls);
}

Result<Fd> make_network_namespace(const StringMap& sysctls) {
  const NetworkVisit visit = BERTH_TRY(NetworkVisit::enter_new());
  BERTH_TRY(prepare_network_namespace(sysctls));
  return NetworkVisit::current();
}

}  // namespace berth
