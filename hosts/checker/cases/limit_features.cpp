// SPDX-License-Identifier: Apache-2.0
// The features that limit what a workload uses. Each shows that it has room below the limit, and none above.
#include <sched.h>

#include "hosts/checker/cases/cases.hpp"
#include "support/journal.hpp"
#include "support/process.hpp"

namespace berth::checker {
namespace {

Result<> memory_bytes(Rig& rig) {
  const Answers answers =
      BERTH_TRY(run_inside(rig, {"allocate 16", "allocate 128"}, [](auto& it) { it.memory_bytes = 64 * mebibyte; }));
  BERTH_TRY(answers.are({""}));
  return expect(!answers.worked(1), "with a limit of 64 MiB, the workload used 128");
}

Result<int64_t> share_of_a_core(Rig& rig, int64_t cpu_millis) {
  return BERTH_TRY(run_inside(rig, {"spin 1200"}, [=](auto& it) { it.cpu_millis = cpu_millis; })).number(0);
}

/// A sandbox's own clock can stall while it is held back, so that its workload believes that it ran.
Result<int64_t> share_by_stats(Rig& rig, int64_t cpu_millis) {
  Instance instance = BERTH_TRY(Instance::of(rig, {"spin 60000"}, [=](auto& it) { it.cpu_millis = cpu_millis; }));
  BERTH_TRY(instance.start());
  const auto began = Deadline::Clock::now();
  const int64_t before = BERTH_TRY(rig.call(operations::stats, {instance.request.id})).cpu_ns;
  BERTH_TRY(rig.step_deadline().pause(std::chrono::seconds(2)));
  const int64_t used = BERTH_TRY(rig.call(operations::stats, {instance.request.id})).cpu_ns - before;
  BERTH_TRY(expect(used > 0, "a busy workload uses no processor time"));
  return 100 * used / std::chrono::nanoseconds(Deadline::Clock::now() - began).count();
}

Result<> cpu_millis(Rig& rig) {
  constexpr int64_t most_percent = 30;
  const bool from_outside = rig.isolation() == Isolation::sandbox && rig.offers("stats");
  const int64_t limited = BERTH_TRY(from_outside ? share_by_stats(rig, 200) : share_of_a_core(rig, 200));
  BERTH_TRY(expect(limited <= most_percent, "with a limit of 20% of a core, the workload used ", limited, '%'));
  const int64_t unlimited = BERTH_TRY(share_of_a_core(rig, 0));
  if (unlimited <= most_percent)
    return skip("the machine is too busy to tell: with no limit the workload got ", unlimited, '%');
  return {};
}

Result<> pids_limit(Rig& rig) {
  const Answers answers = BERTH_TRY(run_inside(rig, {"fork 64"}, [](auto& it) { it.pids_limit = 32; }));
  const int64_t made = BERTH_TRY(answers.number(0));
  return expect(made >= 8 && made < 32, "with a limit of 32 processes, the workload made ", made, " more");
}

struct CgroupSetting {
  bool on_v2 = false;
  int64_t value = 0;  ///< "max" is the largest.
};

/// As the workload reads it from its cgroup, where programs look for the limits that they cannot feel.
Result<CgroupSetting> cgroup_setting(Rig& rig, const char* v1_file, const char* v2_file, const Change& change) {
  const std::string read = "read /sys/fs/cgroup/";
  const Answers answers = BERTH_TRY(run_inside(rig, {read + v1_file, read + v2_file}, change));
  const bool on_v2 = !answers.worked(0);
  const std::string text = BERTH_TRY(answers.value(on_v2 ? 1 : 0));
  return CgroupSetting{on_v2, parse_integer<int64_t>(cut(text, '|').first).value_or(INT64_MAX)};
}

bool has_number(const Json& value, int64_t number) {
  for (const Json& member : value) {
    if (has_number(member, number)) return true;
  }
  return value.text() == cat(number) || value.string() == cat(number);
}

Result<> no_default_limits(Rig& rig) {
  constexpr int64_t usual_cap = 4096;
  const auto change = [](StartRequest& request) { request.no_default_limits = true; };
  const auto pids = cgroup_setting(rig, "pids/pids.max", "pids.max", change);
  if (!pids) {
    BERTH_TRY(expect_inside(rig, {"echo"}, {""}, change));
    return skip("the workload cannot see its limits: ", pids.error().message);
  }
  if (pids->value > usual_cap) return {};
  if (has_number(BERTH_TRY(Json::parse(rig.backend.settings.text)), pids->value))
    return skip("the backend's settings ask for a limit");
  return broken("the workload is limited to ", pids->value, " processes");
}

Result<> cpu_shares(Rig& rig) {
  const auto [on_v2, weight] =
      BERTH_TRY(cgroup_setting(rig, "cpu/cpu.shares", "cpu.weight", [](auto& it) { it.cpu_shares = 512; }));
  // Runtimes differ in how they turn shares into the weights of cgroup v2, where the default is 100.
  return expect(on_v2 ? weight < 100 : weight == 512, "with 512 shares, the workload has a weight of ", weight);
}

Result<> swap_bytes(Rig& rig) {
  const auto change = [](StartRequest& request) {
    request.memory_bytes = 64 * mebibyte;
    request.swap_bytes = 32 * mebibyte;
  };
  const auto [on_v2, bytes] =
      BERTH_TRY(cgroup_setting(rig, "memory/memory.memsw.limit_in_bytes", "memory.swap.max", change));
  const int64_t swap = on_v2 ? bytes : bytes - 64 * mebibyte;
  return expect(swap == 32 * mebibyte, "with 32 MiB of swap, the workload may use ", swap, " bytes of it");
}

Result<> cpuset(Rig& rig) {
  cpu_set_t ours;
  if (::sched_getaffinity(0, sizeof ours, &ours) != 0 || CPU_COUNT(&ours) < 2)
    return skip("this machine has one processor");
  int last = CPU_SETSIZE - 1;
  while (CPU_ISSET(last, &ours) == 0) --last;
  return expect_inside(rig, {"processors"}, {cat(last)}, [last](auto& it) { it.cpuset = cat(last); });
}

Result<> no_log(Rig& rig) {
  Instance instance = BERTH_TRY(Instance::of(rig, {"chatter 256", "exit 3"}));
  if (instance.client) return skip("the backend keeps no log");
  instance.request.no_log = true;
  BERTH_TRY(instance.start());
  BERTH_TRY(instance.await_code(3));
  const Output kept = BERTH_TRY(instance.output());
  return expect(kept.output.empty() && kept.errors.empty(), "the workload's output is in the log");
}

Result<> journal(Rig& rig) {
  if (!has_journal()) return skip("this machine has no journal");
  Instance instance = BERTH_TRY(Instance::of(rig, {"chatter 1", "exit 3"}));
  const std::string tag = "berth-check-" + instance.request.id;
  instance.request.journal = {{"SYSLOG_IDENTIFIER", tag}};
  BERTH_TRY(instance.start());
  BERTH_TRY(instance.await_code(3));
  const Deadline deadline = Deadline::in(std::chrono::seconds(30));
  BERTH_TRY(run_trial({"journalctl", "--sync"}, deadline));
  const std::string found = BERTH_TRY(output_of({"journalctl", "--quiet", "--lines=1", "--identifier", tag}, deadline));
  return expect(!found.empty(), "the journal has nothing under the identifier ", tag);
}

Result<> log_limit(Rig& rig) {
  Instance instance = BERTH_TRY(Instance::of(rig, {"chatter 1024"}));
  if (instance.client) return skip("the backend keeps no log");
  instance.request.log_limit = {64 << 10, 2};
  BERTH_TRY(instance.start());
  BERTH_TRY(instance.await_exit());
  const Output kept = BERTH_TRY(instance.output());
  BERTH_TRY(Answers({"chatter"}, kept.output).understood());
  BERTH_TRY(expect(kept.errors.ends_with("01023\n"), "the log lacks the newest output"));
  return expect(kept.errors.size() <= 256 << 10, "with a limit of 128 KiB, the log has ", kept.errors.size(), " bytes");
}

}  // namespace

Cases limit_features() {
  return {
      feature("memory_bytes", "The workload cannot use more memory than that.", memory_bytes),
      feature("cpu_millis", "The workload cannot use more processor time than that.", cpu_millis),
      feature("pids_limit", "The workload cannot have more processes than that.", pids_limit),
      feature("no_default_limits", "The workload has no limit on processes that nobody asked for.", no_default_limits),
      feature("cpu_shares", "The workload has that weight.", cpu_shares),
      feature("swap_bytes", "The workload may use that much swap.", swap_bytes),
      feature("cpuset", "The workload can run on those processors and no others.", cpuset),
      feature("no_log", "The log has none of the workload's output.", no_log),
      feature("journal", "The workload's output is in the journal, with those fields.", journal),
      feature("disk_bytes", "The workload cannot write much more than that.", {"fill /small 4", "fill /large 64"},
              {"", Answers::refusal}, [](auto& it) { it.disk_bytes = 32 * mebibyte; }),
      feature("ulimits", "The workload has those resource limits.", {"self open-files"}, {"123 456"},
              [](auto& it) {
                it.ulimits["nofile"] = {123, 456};
              }),
      feature("log_limit", "The log keeps the newest output, and about that much.", log_limit),
  };
}

}  // namespace berth::checker
