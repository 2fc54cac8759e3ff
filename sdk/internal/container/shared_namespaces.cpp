// SPDX-License-Identifier: Apache-2.0
#include "internal/container/shared_namespaces.hpp"

#include <linux/magic.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#include <future>

#include "support/files.hpp"
#include "support/rooted.hpp"

namespace berth::container {
namespace {

/// Runs `work` in one of a process's namespaces, on a thread that ends with it.
Result<Fd> inside(const SharedFd& process, int kind, const std::function<Result<Fd>()>& work) {
  const auto enter_and_work = [&]() -> Result<Fd> {
    if (::unshare(CLONE_FS) != 0 || ::setns(process.get(), kind) != 0)
      return cannot("enter the other instance's namespace");
    return work();
  };
  return std::async(std::launch::async, enter_and_work).get();
}

/// Without the mounts below it. The path is resolved in the calling thread's root.
Result<Fd> clone_mount(const std::string& path) {
  const Fd root = BERTH_TRY(open_file("/", O_PATH | O_DIRECTORY));
  const Fd folder = BERTH_TRY(open_in_root(root.get(), path, O_PATH | O_DIRECTORY));
  Fd mount(::open_tree(folder.get(), "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH));
  mount_attr attributes{.propagation = MS_PRIVATE};
  if (!mount || ::mount_setattr(mount.get(), "", AT_EMPTY_PATH, &attributes, sizeof attributes) != 0)
    return cannot("share ", path);
  return mount;
}

// Only a process inside a PID namespace can mount a new /proc for it. One with the power to do so would be in reach of
// the processes there, so their own mount is used instead.
Result<Fd> clone_proc() {
  Fd mount = BERTH_TRY(clone_mount("/proc"));
  struct statfs system {};
  if (::fstatfs(mount.get(), &system) != 0 || system.f_type != PROC_SUPER_MAGIC)
    return invalid("the other instance has no /proc");
  return mount;
}

/// Opens it as `theirs`, and returns whether it is the node's own.
Result<bool> open_namespace(const SharedFd& process, int kind, std::string_view name, SharedFd& theirs) {
  const auto open_own = [name] { return open_file(cat("/proc/thread-self/ns/", name), O_RDONLY); };
  const Fd ours = BERTH_TRY(open_own());
  theirs = BERTH_TRY(inside(process, kind, open_own));
  struct stat our_status {};
  struct stat their_status {};
  if (::fstat(ours.get(), &our_status) != 0 || ::fstat(theirs.get(), &their_status) != 0)
    return cannot("examine the other instance's namespace");
  return our_status.st_ino == their_status.st_ino;
}

Result<> share_network(const SharedFd& process, ContainerPlan& plan) {
  plan.start.network_host = BERTH_TRY(open_namespace(process, CLONE_NEWNET, "net", plan.shared.network));
  return {};
}

Result<> share_processes(const SharedFd& process, ContainerPlan& plan) {
  plan.shared.processes = process;
  plan.shared.proc_mount = BERTH_TRY(inside(process, CLONE_NEWNS, clone_proc));
  return {};
}

Result<> share_ipc(const SharedFd& process, ContainerPlan& plan) {
  plan.start.ipc_host = BERTH_TRY(open_namespace(process, CLONE_NEWIPC, "ipc", plan.shared.ipc));
  plan.shared.shm_mount = BERTH_TRY(inside(process, CLONE_NEWNS, [] { return clone_mount("/dev/shm"); }));
  return {};
}

}  // namespace

Result<> check_sharing(const StartRequest& request) {
  if (!request.network_of.empty() && (request.network || request.network_host || request.network_none))
    return invalid("a container cannot both share another instance's network and have a network of its own choice");
  if (!request.pid_of.empty() && request.pid_host)
    return invalid("a container cannot share processes with both another instance and the node");
  if (!request.ipc_of.empty() && request.ipc_host)
    return invalid("a container cannot share IPC objects with both another instance and the node");
  if (request.uts_host && !request.domain_name.empty())
    return invalid("a container cannot have a domain name while it shares the node's host name");
  return {};
}

Result<> share_namespaces(const Host& host, const Call& call, ContainerPlan& plan) {
  BERTH_TRY(check_sharing(plan.start));
  if (plan.start.ipc_host) plan.shared.shm_mount = BERTH_TRY(clone_mount("/dev/shm"));
  const auto share = [&](const std::string& id, std::string_view what, auto* how) -> Result<> {
    if (id.empty()) return {};
    const auto running = host.call(services::keeper_process, {id}, call);
    auto shared = running ? how(running->process, plan) : Result<>(running.error());
    return std::move(shared).within("cannot share the ", what, " of instance ", id);
  };
  BERTH_TRY(share(plan.start.network_of, "network", share_network));
  BERTH_TRY(share(plan.start.pid_of, "processes", share_processes));
  return share(plan.start.ipc_of, "IPC objects", share_ipc);
}

std::vector<Namespace> new_namespaces(const StartRequest& request) {
  std::vector<Namespace> kinds;
  if (!shares_processes(request)) kinds = {Namespace::mount, Namespace::pid};
  if (!request.ipc_host && request.ipc_of.empty()) kinds.push_back(Namespace::ipc);
  if (!request.uts_host) kinds.push_back(Namespace::uts);
  return kinds;
}

}  // namespace berth::container
