// SPDX-License-Identifier: Apache-2.0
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

std::set<pid_t> cgroup_members(int cgroup) {
  std::set<pid_t> members;
  for (const std::string& pid : words(read_file(path_through(cgroup, "cgroup.procs")).value_or(""))) {
    if (const pid_t number = parse_integer<pid_t>(pid).value_or(0); number > 1) members.insert(number);
  }
  for_each_child_cgroup(cgroup,
                        [&members](const std::string& /*name*/, int child) { members.merge(cgroup_members(child)); });
  return members;
}

std::vector<pid_t> oldest_first(const std::set<pid_t>& processes) {
  constexpr size_t start_time_field = 19;  // Counted from the one after the name, which may hold anything.
  std::set<std::pair<uint64_t, pid_t>> by_age;
  for (const pid_t pid : processes) {
    const std::string line = read_file(cat("/proc/", pid, "/stat")).value_or("");
    const auto fields = words(line.substr(line.rfind(')') + 1));
    if (fields.size() > start_time_field)
      by_age.emplace(parse_integer<uint64_t>(fields[start_time_field]).value_or(0), pid);
  }
  std::vector<pid_t> sorted;
  sorted.reserve(by_age.size());
  for (const auto& [started, pid] : by_age) sorted.push_back(pid);
  return sorted;
}

bool kill_cgroup_members(int cgroup) {
  bool any = false;
  for (const pid_t member : cgroup_members(cgroup)) any |= ::kill(member, SIGKILL) == 0;
  return any;
}

void remove_child_cgroups(int cgroup) {
  for_each_child_cgroup(cgroup, [cgroup](const std::string& name, int child) {
    remove_child_cgroups(child);
    ::unlinkat(cgroup, name.c_str(), AT_REMOVEDIR);
  });
}

}  // namespace berth
