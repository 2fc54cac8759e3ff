// SPDX-License-Identifier: Apache-2.0
#include "command.hpp"

#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::bubblewrap {
namespace {

constexpr const char* shm_bytes = "67108864";  // Docker's default.
constexpr const char* init_path = "/dev/.init";

struct Mount {
  std::string option, source, target;
};

/// Shallowest first, so that none hides another.
std::vector<Mount> mounts_of(const Plan& plan) {
  const StartRequest& start = plan.start;
  std::vector<Mount> mounts;
  for (const Bind& bind : start.binds) mounts.push_back({"--bind", bind.source, bind.target});
  for (const Bind& bind : start.read_only_binds) mounts.push_back({"--ro-bind", bind.source, bind.target});
  for (size_t i = 0; i < start.tmpfs.size(); ++i)
    mounts.push_back({"--bind", plan.tmpfs_folder(i), start.tmpfs[i].target});
  std::ranges::stable_sort(mounts, {}, [](const Mount& mount) { return split(clean_path(mount.target), '/').size(); });
  return mounts;
}

}  // namespace

Strings command_for(const Plan& plan) {
  const StartRequest& start = plan.start;
  Strings command{plan.bwrap};
  const auto add = [&](const auto&... words) { (command.emplace_back(words), ...); };

  add("--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try", "--die-with-parent");
  if (!start.hostname.empty()) add("--hostname", start.hostname);
  add("--cap-add", "ALL");  // The init drops them, as bwrap would not from the bounding set.

  add("--bind", plan.root(), "/", "--proc", "/proc", "--dev", "/dev");
  add("--perms", "1777", "--size", shm_bytes, "--tmpfs", "/dev/shm");
  // bwrap leaves /proc/sys writable, and root needs no capability to set the node's core_pattern there.
  add("--ro-bind", "/proc/sys", "/proc/sys");
  // Read-only, or /proc/1/exe would be a way to overwrite the node's copy.
  add("--ro-bind", plan.init, init_path);
  for (const Mount& mount : mounts_of(plan)) add(mount.option, mount.source, mount.target);

  const std::string working_dir = "/" + clean_path(start.working_dir);
  add("--dir", working_dir, "--chdir", working_dir);
  if (start.read_only_root) add("--remount-ro", "/", "--remount-ro", "/dev");

  // bwrap's own init forwards no signals, and cannot tell a missing program from exit 1.
  add("--as-pid-1", "--", init_path);
  return command;
}

}  // namespace berth::bubblewrap
