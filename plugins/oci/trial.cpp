// SPDX-License-Identifier: Apache-2.0
#include "trial.hpp"

#include <linux/magic.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

#include "init.hpp"
#include "support/files.hpp"
#include "support/launch.hpp"
#include "support/namespaces.hpp"
#include "support/process.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"

namespace berth::oci {

Result<Trial> run_container_trial(const std::string& shim, const StartOrder& order, const container::Cgroups& cgroups,
                                  const Deadline& deadline) {
  SocketPair orders = BERTH_TRY(make_socket_pair());
  const SocketPair starts = BERTH_TRY(make_socket_pair(SOCK_SEQPACKET));
  SocketPair exits = BERTH_TRY(make_socket_pair(SOCK_SEQPACKET));
  Pipe output = BERTH_TRY(make_pipe());
  Child child = BERTH_TRY(Child::spawn(
      {shim, trial_command}, {-1, output.write.get(), -1, starts.far.get(), exits.far.get(), orders.far.get()}, false));
  orders.far.reset();
  exits.far.reset();
  output.write.reset();
  BERTH_TRY(send_as(orders.near.get(), order, deadline));
  const NetworkOrder network{BERTH_TRY(make_network_namespace())};
  (void)send_as(orders.near.get(), network, deadline);  // If the shim has given up, it has said why.
  BERTH_TRY(hear_witness(orders.near.get(), deadline));
  BERTH_TRY(deadline.wait(exits.near.get()));
  const bool in_cgroup = cgroups.usage_of(order.plan.start.id).value_or({}).cpu_ns > 0;
  exits.near.reset();
  const int status = BERTH_TRY(child.wait(deadline));
  if (status != 0) return fail(Status::unavailable, "the container ", describe_wait_status(status));

  // Not to its end: a runtime's helper may still have it open.
  set_nonblocking(output.read.get());
  std::array<char, 256> text{};
  const Strings facts = words(::read(output.read.get(), text.data(), text.size() - 1) > 0 ? text.data() : "");
  if (facts.empty()) return fail(Status::unavailable, "the container's output did not arrive");
  utsname system{};
  ::uname(&system);
  return Trial{facts[0] != system.release, contains(facts, trial_alone), contains(facts, trial_filtered),
               contains(facts, trial_kept), in_cgroup};
}

std::string remedy_for(const Runtime& runtime) {
  struct statfs unified {};
  const bool hybrid = ::statfs("/sys/fs/cgroup/unified", &unified) == 0 && unified.f_type == CGROUP2_SUPER_MAGIC;
  if (runtime.family == Family::crun && hybrid)
    return "crun does not support hybrid cgroups: boot with systemd.unified_cgroup_hierarchy=1, or set runtime: runc";
  if (runtime.family == Family::gvisor && !contains(runtime.command, "--network=host"))
    return "install a runsc that supports this kernel; if only its network fails, runtime_args: [--network=host] uses "
           "the kernel's";
  return "check runtime and runtime_args, and that berthd is full root with data_dir on ext4, xfs or btrfs";
}

}  // namespace berth::oci
