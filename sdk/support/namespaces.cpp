#include "support/namespaces.hpp"

#include <sched.h>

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

}  // namespace berth
