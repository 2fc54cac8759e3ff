// SPDX-License-Identifier: Apache-2.0
#include "internal/refuges.hpp"

#include <linux/sched.h>
#include <sys/syscall.h>

#include <csignal>

#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {

std::string delegated_cgroup() {
  const std::string cgroup(trim(read_file(delegation_file).value_or("")));
  // If the unit's process has been killed, systemd may have taken it back.
  return exists("/sys/fs/cgroup" + cgroup) || exists("/sys/fs/cgroup/pids" + cgroup) ? cgroup : "";
}

Strings refuges_for(std::string_view listing, bool only_v2, std::string_view delegated) {
  Strings folders;
  for (const std::string& line : split(listing, '\n')) {
    if (!line.ends_with(".service")) continue;
    std::string_view hierarchy = cut(cut(line, ':').second.value_or(""), ':').first;
    if (hierarchy.starts_with("name=")) hierarchy.remove_prefix(5);
    if (hierarchy.empty() && !only_v2) hierarchy = "unified";
    folders.push_back(cat("/sys/fs/cgroup", hierarchy.empty() ? "" : "/", hierarchy, delegated, "/berth-keepers"));
  }
  return folders;
}

const Result<Strings>& refuges() {
  static const auto& found = *new Result<Strings>([]() -> Result<Strings> {
    Strings folders = refuges_for(read_file("/proc/self/cgroup").value_or(""),
                                  exists("/sys/fs/cgroup/cgroup.controllers"), delegated_cgroup());
    std::erase_if(folders, [](const std::string& folder) { return !exists(parent_of(folder) + "/cgroup.procs"); });
    for (const std::string& folder : folders) {
      BERTH_TRY(make_folders(folder, 0755));
      BERTH_TRY(open_file(folder + "/cgroup.procs", O_WRONLY));
    }
    return folders;
  }());
  return found;
}

Result<> move_to_refuges(pid_t process) {
  for (const std::string& folder : refuges() ? *refuges() : Strings{}) {
    BERTH_TRY(make_folders(folder, 0755));
    BERTH_TRY(write_setting(folder + "/cgroup.procs", cat(process)));
  }
  return {};
}

Result<> enter_refuges(const Strings& folders) {
  for (const std::string& folder : folders) {
    BERTH_TRY(make_folders(folder, 0755));
    if (exists(folder + "/tasks")) {
      BERTH_TRY(write_setting(folder + "/tasks", "0"));
      continue;
    }
    const Fd cgroup = BERTH_TRY(open_file(folder, O_RDONLY | O_DIRECTORY));
    clone_args arguments{
        .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = static_cast<uint64_t>(cgroup.get())};
    const long copy = ::syscall(SYS_clone3, &arguments, sizeof arguments);
    if (copy < 0) return cannot("enter the cgroup ", folder);
    if (copy > 0) ::_exit(0);
  }
  return {};
}

void leave_oom_protection() {
  constexpr const char* file = "/proc/self/oom_score_adj";
  if (read_file(file).value_or("").starts_with('-')) (void)write_setting(file, "0");
}

}  // namespace berth
