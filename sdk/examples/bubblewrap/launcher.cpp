// SPDX-License-Identifier: Apache-2.0
// Runs under the keeper, in a mount namespace of its own. It does what bwrap has no option for, and becomes bwrap.
#include <sched.h>
#include <sys/mount.h>

#include "command.hpp"
#include "support/binds.hpp"
#include "support/process.hpp"
#include "support/rooted.hpp"

namespace berth::bubblewrap {
namespace {

/// bwrap refuses a path that ends in a link, as /var/run often does. One that leads nowhere is left as it is.
void follow_links(int root, std::string& path) { path = resolve_in_root(root, path).value_or(path); }

Result<> prepare_root(Plan& plan) {
  const Fd root = BERTH_TRY(open_file(plan.root(), O_PATH | O_DIRECTORY));
  // A link of the image's must not choose where these are mounted.
  for (const char* name : {"dev", "proc"}) BERTH_TRY(remove_tree(root.get(), name));
  for (const auto& [name, text] :
       {std::pair{"hosts", plan.start.hosts_file}, {"resolv.conf", plan.start.resolv_conf}}) {
    if (text.empty()) continue;
    const Fd etc = BERTH_TRY(make_folders_in_root(root.get(), "/etc"));
    BERTH_TRY(remove_tree(etc.get(), name));
    BERTH_TRY(write_file_in_root(etc.get(), name, text, 0644));
  }

  follow_links(root.get(), plan.start.working_dir);
  for (Tmpfs& tmpfs : plan.start.tmpfs) follow_links(root.get(), tmpfs.target);
  for (auto* binds : {&plan.start.binds, &plan.start.read_only_binds}) {
    for (Bind& bind : *binds) {
      follow_links(root.get(), bind.target);
      BERTH_TRY(make_bind_source(bind));
    }
  }
  return {};
}

/// bwrap's --dev binds the node's own files, whose mode and owner root could then change. They still take writes.
Result<> protect_devices() {
  for (const char* path : {"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}) {
    if (::mount(path, path, nullptr, MS_BIND, nullptr) != 0 ||
        ::mount(nullptr, path, nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY, nullptr) != 0) {
      return cannot("make ", path, " read-only");
    }
  }
  return {};
}

/// bwrap's --tmpfs has neither an owner nor noexec, but its --bind keeps both.
Result<> mount_tmpfs(const Tmpfs& tmpfs, const std::string& folder) {
  BERTH_TRY(make_folders(folder));
  std::string options = cat("uid=", tmpfs.uid, ",gid=", tmpfs.gid);
  if (tmpfs.bytes > 0) options += cat(",size=", tmpfs.bytes);
  if (::mount("tmpfs", folder.c_str(), "tmpfs", tmpfs.executable ? 0 : MS_NOEXEC, options.c_str()) != 0 ||
      ::chmod(folder.c_str(), tmpfs.mode.value_or(01777)) != 0) {
    return cannot("mount a tmpfs for ", tmpfs.target);
  }
  return {};
}

/// Returns only if it fails.
Result<> launch() {
  Plan plan = BERTH_TRY(read_plan());
  const StartRequest& start = plan.start;
  ::umask(022);
  if (!start.network_host && ::setns(Fd(network_fd).get(), CLONE_NEWNET) != 0) return cannot("join the network");
  if (::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0) return cannot("keep mounts from the node");

  BERTH_TRY(prepare_root(plan));
  for (size_t i = 0; i < start.tmpfs.size(); ++i) BERTH_TRY(mount_tmpfs(start.tmpfs[i], plan.tmpfs_folder(i)));
  BERTH_TRY(protect_devices());

  // Not execute(), which is for the workload: the reports' descriptors must stay open for the init.
  const Strings command = command_for(plan);
  ::execv(plan.bwrap.c_str(), exec_list(command).data());
  return cannot("run ", plan.bwrap);
}

}  // namespace
}  // namespace berth::bubblewrap

int main() {
  using namespace berth;
  fail_launch(exit_launch_failed, bubblewrap::launch().error().message);
}
