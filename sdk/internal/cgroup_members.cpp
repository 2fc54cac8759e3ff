#include "internal/cgroup_members.hpp"

#include <csignal>

#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

void for_each_child_cgroup(int cgroup, const auto& visit) {
  for (const std::string& name : list_folder(cgroup).value_or({})) {
    if (const auto child = open_at(cgroup, name, O_PATH | O_DIRECTORY)) visit(name, child->get());
  }
}

}  // namespace

bool kill_cgroup_members(int cgroup) {
  bool any = false;
  for (const std::string& pid : words(read_file(path_through(cgroup, "cgroup.procs")).value_or(""))) {
    if (const pid_t number = parse_integer<pid_t>(pid).value_or(0); number > 1) any |= ::kill(number, SIGKILL) == 0;
  }
  for_each_child_cgroup(cgroup, [&any](const std::string& /*name*/, int child) { any |= kill_cgroup_members(child); });
  return any;
}

void remove_child_cgroups(int cgroup) {
  for_each_child_cgroup(cgroup, [cgroup](const std::string& name, int child) {
    remove_child_cgroups(child);
    ::unlinkat(cgroup, name.c_str(), AT_REMOVEDIR);
  });
}

}  // namespace berth
