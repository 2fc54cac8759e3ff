// SPDX-License-Identifier: Apache-2.0
// The features by which a workload shares a namespace with another instance, or with the node.
#include <sys/shm.h>

#include "hosts/checker/cases/cases.hpp"

namespace berth::checker {
namespace {

/// A key for a System V segment. Any that the node has under it goes with this object.
struct SegmentKey {
  key_t key = 0x43000000 + ::getpid();
  ~SegmentKey() { ::shmctl(::shmget(key, 0, 0), IPC_RMID, nullptr); }
};

Result<> expect_refused_alone(Rig& rig, const Strings& steps) {
  return expect_inside(rig, steps, Strings(steps.size(), Answers::refusal)).within("without the feature");
}

/// With no PID namespace of its own, the kernel does not end a workload's children with it.
Result<> leaves_no_process(Rig& rig, const Change& change) {
  for (const bool destroyed : {false, true}) {
    Instance instance = BERTH_TRY(Instance::of(rig, {"detach", destroyed ? "wait" : "exit 3"}, change));
    BERTH_TRY(destroyed ? instance.start_until_running() : instance.start());
    BERTH_TRY(destroyed ? instance.destroy() : instance.await_code(3));
    BERTH_TRY(eventually(rig.step_deadline(),
                         cat("the workload's processes still run after ", destroyed ? "destroy" : "its end"),
                         [&] { return processes_of(instance.request.id).empty(); }));
  }
  return {};
}

Result<> network_of(Rig& rig) {
  Instance owner = BERTH_TRY(Instance::running(rig, {"addresses", "listen 7007", "wait"}));
  const std::string addresses = BERTH_TRY(BERTH_TRY(owner.await_answers()).value(0));
  const auto share = [&owner](StartRequest& request) {
    request.network.reset();
    request.network_none = false;
    request.network_of = owner.request.id;
  };
  BERTH_TRY(expect_inside(rig, {"addresses", "connect 127.0.0.1 7007"}, {addresses, ""}, share));
  return expect_refused_alone(rig, {"connect 127.0.0.1 7007"});
}

Result<> pid_of(Rig& rig) {
  // Its last child has a pid that an instance by itself does not reach.
  Instance owner = BERTH_TRY(Instance::running(rig, {"fork 24", "detach", "wait"}));
  const int64_t child = BERTH_TRY(BERTH_TRY(owner.await_answers()).number(1));
  const auto share = [&owner](StartRequest& request) { request.pid_of = owner.request.id; };
  const Strings look{cat("process ", child), cat("stat /proc/", child)};
  BERTH_TRY(expect_inside(rig, look, {"", Answers::anything}, share));
  BERTH_TRY(expect_refused_alone(rig, look));
  BERTH_TRY(leaves_no_process(rig, share));
  return expect_inside(rig, look, {"", Answers::anything}, share).within("after an instance that shared them ended");
}

Result<> ipc_of(Rig& rig) {
  const SegmentKey segment;
  Instance owner =
      BERTH_TRY(Instance::running(rig, {"write /dev/shm/mark shared", cat("share ", segment.key), "wait"}));
  const Strings look{"read /dev/shm/mark", cat("segment ", segment.key)};
  BERTH_TRY(expect_inside(rig, look, {"shared", ""}, [&owner](auto& it) { it.ipc_of = owner.request.id; }));
  return expect_refused_alone(rig, look);
}

Result<> pid_host(Rig& rig) {
  const auto share = [](StartRequest& request) { request.pid_host = true; };
  BERTH_TRY(expect_inside(rig, {cat("process ", ::getpid()), cat("stat /proc/", ::getpid())}, {"", Answers::anything},
                          share));
  return leaves_no_process(rig, share);
}

Result<> ipc_host(Rig& rig) {
  const SegmentKey segment;
  const std::string file = cat("/dev/shm/berth-check-", rig.backend.owner);
  if (::shmget(segment.key, 1, IPC_CREAT | IPC_EXCL | 0666) < 0 || !write_file(file, "shared", 0644))
    return skip(cannot("make shared memory").message);
  auto seen = expect_inside(rig, {"read " + file, cat("segment ", segment.key)}, {"shared", ""},
                            [](auto& it) { it.ipc_host = true; });
  ::unlink(file.c_str());
  return seen;
}

Result<> uts_host(Rig& rig) {
  const std::string name(trim(BERTH_TRY(read_file("/proc/sys/kernel/hostname"))));
  // A new namespace starts with the node's name too.
  const std::string identity = BERTH_TRY(read_link(AT_FDCWD, "/proc/self/ns/uts"));
  return expect_inside(rig, {"self hostname", "target /proc/self/ns/uts"}, {name, identity},
                       [](auto& it) { it.uts_host = true; });
}

}  // namespace

Cases sharing_features() {
  return {
      feature("network_of", "The workload has that instance's addresses and loopback.", network_of),
      feature("pid_of", "The workload sees that instance's processes, and only its own end with it.", pid_of),
      feature("ipc_of", "The workload has that instance's IPC objects and /dev/shm.", ipc_of),
      feature("pid_host", "The workload sees the node's processes, and its own end with it.", pid_host),
      feature("ipc_host", "The workload has the node's IPC objects and /dev/shm.", ipc_host),
      feature("uts_host", "The workload shares the node's host name.", uts_host),
  };
}

}  // namespace berth::checker
