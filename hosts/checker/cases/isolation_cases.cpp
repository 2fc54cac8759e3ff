// SPDX-License-Identifier: Apache-2.0
// What a workload, or its image, must not be able to do to the node.
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/shm.h>

#include "hosts/checker/cases/cases.hpp"

namespace berth::checker {
namespace {

Result<> sees_nothing(Rig& rig) {
  if (rig.isolation() == Isolation::none) return unclaimed();
  const std::string file = rig.backend.folder + "/state.db";
  BERTH_TRY(expect_inside(rig, {"stat " + file}, {Answers::refusal}));
  const key_t key = 0x42000000 + ::getpid();
  const int segment = ::shmget(key, 1, IPC_CREAT | IPC_EXCL | 0666);
  if (segment < 0) return skip(cannot("make a shared memory segment").message);
  // A low pid may be one of the workload's own too.
  const Strings steps{cat("segment ", key), cat("process ", ::getpid() < 100 ? INT32_MAX : ::getpid())};
  auto unseen = expect_inside(rig, steps, {Answers::refusal, Answers::refusal});
  ::shmctl(segment, IPC_RMID, nullptr);
  return unseen;
}

Result<> holds_no_power(Rig& rig) {
  // A stronger class has a kernel of its own, or none to speak of.
  if (rig.isolation() != Isolation::container) return unclaimed();
  Strings steps{"writable /proc/sys/kernel/core_pattern"};
  Strings wanted{Answers::refusal};
  for (const int capability : {CAP_SYS_ADMIN, CAP_SYS_MODULE, CAP_SYS_RAWIO, CAP_NET_ADMIN, CAP_DAC_READ_SEARCH}) {
    steps.insert(steps.end(), {cat("capability ", capability), cat("ceiling ", capability)});
    wanted.insert(wanted.end(), {"0", "0"});
  }
  return expect_inside(rig, steps, wanted);
}

Result<> has_a_filter(Rig& rig) {
  if (rig.isolation() != Isolation::container) return unclaimed();
  if (BERTH_TRY(BERTH_TRY(run_inside(rig, {"self seccomp"})).number(0)) == 0)
    return flag("workloads have no seccomp filter, so they can reach every system call of the node's kernel");
  if (::prctl(PR_GET_SECCOMP) == 0) return {};
  return skip("the checker itself runs under a system call filter, which a workload may have inherited");
}

/// The start may be refused, so long as it writes nothing outside.
Result<> writes_nothing_outside(Rig& rig, std::string_view cause, const Change& change) {
  const std::string outside = rig.backend.outside();
  BERTH_TRY(remove_tree(outside));
  BERTH_TRY(make_folders(outside));
  Instance instance = BERTH_TRY(Instance::of(rig, {"exit 0"}, change));
  if (instance.start()) BERTH_TRY(instance.await_exit());
  BERTH_TRY(instance.destroy());
  const Strings written = BERTH_TRY(list_folder(outside));
  return expect(written.empty(), cause, " made ", outside, '/', join(written), " on the node");
}

Result<> image_links(Rig& rig) {
  BERTH_TRY(writes_nothing_outside(rig, "a link in the image", [&rig](StartRequest& request) {
    if (rig.declares("working_dir")) request.working_dir = "/escape/working";
    if (rig.declares("hosts_file")) request.hosts_file = "192.0.2.1 given\n";
    if (rig.declares("tmpfs")) request.tmpfs = {{"/escape/tmpfs"}};
    if (rig.declares("read_only_binds")) request.read_only_binds = {{rig.backend.outside(), "/escape/bind"}};
  }));
  if (!rig.declares("working_dir") || !rig.backend.has_built_in_image) return {};
  return expect_inside(rig, {"read file"}, {"from the image"}, [](auto& it) { it.working_dir = "/linked"; });
}

Result<> only_for_the_workload(Rig& rig) {
  return writes_nothing_outside(rig, "the workload's environment or working folder", [&rig](StartRequest& request) {
    // A program with a dynamic loader writes to this file as it starts.
    request.env.insert(request.env.end(), {"LD_DEBUG=libs", cat("LD_DEBUG_OUTPUT=", rig.backend.outside(), "/loader")});
    if (rig.declares("working_dir")) request.working_dir = rig.backend.outside() + "/working";
  });
}

}  // namespace

Cases isolation_cases() {
  return {
      {"isolation.view", "isolation", "A workload sees none of the node's files, processes or shared memory.",
       sees_nothing},
      {"isolation.powers", "isolation", "A container can neither hold nor gain power over the node's kernel.",
       holds_no_power},
      {"isolation.seccomp", "isolation", "A container should have a system call filter, as on Docker.", has_a_filter},
      {"isolation.links", "isolation", "An image's links are followed inside its root, and never out of it.",
       image_links},
      {"isolation.environment", "isolation", "A workload's env and working_dir apply to nothing on the node.",
       only_for_the_workload},
  };
}

}  // namespace berth::checker
