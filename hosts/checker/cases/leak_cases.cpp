// SPDX-License-Identifier: Apache-2.0
// What a backend keeps hold of. The first round of anything may fill caches, so only later rounds count.
#include <malloc.h>

#include "hosts/checker/cases/cases.hpp"
#include "hosts/checker/cgroup_trees.hpp"

namespace berth::checker {
namespace {

using namespace std::chrono_literals;

/// Clean-up may go on for a moment after the call that asked for it.
Deadline cleanup_deadline(const Rig& rig) { return Deadline::in(std::max(rig.backend.timeout / 5, 3s)); }

Result<> one_life(Rig& rig) {
  Instance instance = BERTH_TRY(Instance::of(rig, {"fill /written 1", "exit 0"}));
  if (rig.declares("streams")) BERTH_TRY(instance.attach_from_start());
  BERTH_TRY(instance.start());
  BERTH_TRY(instance.await_exit());
  return instance.destroy();
}

Result<> holds_steady(Rig& rig, std::string_view unit, int64_t slack, const std::function<int64_t()>& measure) {
  BERTH_TRY(one_life(rig));
  int64_t before = measure();
  for (const Deadline quiet = Deadline::in(100ms); quiet.pause(20ms);) before = std::min(before, measure());
  for (int round = 0; round < 2; ++round) BERTH_TRY(one_life(rig));
  const auto done = eventually(cleanup_deadline(rig), "", [&] { return measure() <= before + slack; });
  return expect(static_cast<bool>(done), "two instances left ", measure() - before, ' ', unit, " behind");
}

Result<pid_t> hosting_process(const Rig& rig) {
  if (rig.backend.hosting == Hosting::daemon) return ::getpid();
  for (const pid_t child : children()) {
    if (real_path(cat("/proc/", child, "/exe")).value_or("").ends_with("/berth-plugin-runner")) return child;
  }
  return broken("the backend's runner has ended");
}

Result<> leaked_descriptors(Rig& rig) {
  const pid_t host = BERTH_TRY(hosting_process(rig));
  return holds_steady(rig, "descriptors", 0, [host] { return count_of(host, "fd"); });
}

Result<> leaked_files(Rig& rig) {
  const std::string& folder = rig.backend.folder;
  const auto bytes = [&folder] { return bytes_in(folder + "/backend") + bytes_in(folder + "/keepers"); };
  return holds_steady(rig, "bytes", 256 << 10, bytes);
}

Result<> leaked_mounts(Rig& rig) {
  return holds_steady(rig, "mounts", 0, [&rig] { return mounts_in(rig.backend.folder).size(); });
}

Result<> leaked_processes(Rig& rig) {
  Instance instance = BERTH_TRY(Instance::running(rig, {"fork 2", "wait"}));
  BERTH_TRY(instance.destroy());
  BERTH_TRY(expect(!BERTH_TRY(instance.look()), "the instance is still listed after destroy"));
  return eventually(cleanup_deadline(rig), "the workload's processes still run after destroy",
                    [&] { return processes_of(instance.request.id).empty(); });
}

/// The first of those that are still there when the backend has had time to remove them. It is empty if none is.
std::string first_that_stays(const Rig& rig, Strings folders) {
  (void)eventually(cleanup_deadline(rig), "", [&folders] {
    std::erase_if(folders, [](const std::string& folder) { return !exists(folder); });
    return folders.empty();
  });
  return folders.empty() ? "" : folders.front();
}

/// Others on the machine make cgroups too. An instance's are those that bear its id, or have held its processes.
Result<> leaked_cgroups(Rig& rig) {
  const CgroupTrees trees;
  if (trees.empty()) return skip("the checker can see no cgroups");
  BERTH_TRY(one_life(rig));
  const std::set<std::string> before = trees.folders();
  const auto new_ones = [&](const auto& fits) {
    Strings found;
    std::ranges::copy_if(trees.folders(), std::back_inserter(found),
                         [&](const std::string& folder) { return !before.contains(folder) && fits(folder); });
    return found;
  };
  const auto bears_an_id = [start = cat(rig.backend.owner, '-', rig.backend.round, '-')](const std::string& folder) {
    return folder.find(start) != std::string::npos;
  };

  Instance instance = BERTH_TRY(Instance::running(rig, {"wait"}));
  const std::vector<pid_t> processes = processes_of(instance.request.id);
  const Strings own = new_ones([&](const std::string& folder) {
    return bears_an_id(folder) ||
           std::ranges::any_of(members_of_cgroup(folder), [&](pid_t pid) { return contains(processes, pid); });
  });
  BERTH_TRY(instance.destroy());
  std::string left = first_that_stays(rig, own);
  BERTH_TRY(expect(left.empty(), "destroy left the cgroup ", left));

  BERTH_TRY(cancel_starts(
      rig, [&rig] { return Instance::of(rig, {"wait"}); }, nullptr));
  left = first_that_stays(rig, new_ones(bears_an_id));
  BERTH_TRY(expect(left.empty(), "a cancelled start and its destroy left the cgroup ", left));

  left = first_that_stays(rig, new_ones([&](const std::string& folder) {
                            const auto is_beside = [&](const std::string& it) {
                              return !bears_an_id(it) && parent_of(it) == parent_of(folder);
                            };
                            return std::ranges::any_of(own, is_beside) && members_of_cgroup(folder).empty();
                          }));
  if (left.empty()) return {};
  return flag("after cancelled starts there is a new, empty cgroup beside the backend's own: ", left);
}

Result<> leaked_memory(Rig& rig) {
  constexpr int calls = 200;
  const auto heap_after_calls = [&rig]() -> Result<int64_t> {
    for (int call = 0; call < calls; ++call) BERTH_TRY(rig.call(operations::list, {}));
    rig.drain_loop();
    const struct mallinfo2 heap = ::mallinfo2();
    return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
  };
  // A leak grows in every round, which a cache or another thread's work does not.
  int64_t last = BERTH_TRY(heap_after_calls());
  int64_t least = INT64_MAX;
  for (int round = 0; round < 3 && least >= calls * 16; ++round) {
    const int64_t now = BERTH_TRY(heap_after_calls());
    least = std::min(least, now - std::exchange(last, now));
  }
  return expect(least < calls * 16, "each call of list leaves ", least / calls, " bytes behind");
}

Result<> leaked_threads(Rig& rig) {
  BERTH_TRY(one_life(rig));
  rig.close();
  (void)Deadline::in(100ms).pause(100ms);
  const size_t before = count_of(::getpid(), "task");
  BERTH_TRY(rig.reopen());
  BERTH_TRY(one_life(rig));
  rig.close();
  auto ended = eventually(cleanup_deadline(rig), "a thread of the backend's outlives close",
                          [before] { return count_of(::getpid(), "task") <= before; });
  BERTH_TRY(rig.reopen());
  return ended;
}

}  // namespace

Cases leak_cases() {
  return {
      {"leaks.descriptors", "destroy", "A destroyed instance holds no descriptor.", leaked_descriptors},
      {"leaks.processes", "destroy", "destroy ends every process of a running instance.", leaked_processes},
      {"leaks.files", "destroy", "destroy removes an instance's files.", leaked_files},
      {"leaks.mounts", "destroy", "destroy leaves no mount.", leaked_mounts},
      {"leaks.cgroups", "destroy", "destroy removes an instance's cgroups, also after a cancelled start.",
       leaked_cgroups},
      {"leaks.memory", "calls", "A call frees what it allocates.", leaked_memory, nullptr, true},
      {"leaks.threads", "open-and-close", "close ends the backend's threads.", leaked_threads, nullptr, true},
  };
}

}  // namespace berth::checker
