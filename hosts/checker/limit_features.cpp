// The features that limit what a workload uses. Each shows that it has room below the limit, and none above.
#include "hosts/checker/cases.hpp"

namespace berth::checker {
namespace {

Result<> memory_bytes(Rig& rig) {
  Instance instance = BERTH_TRY(Instance::of(rig, {"allocate 16", "allocate 128"}));
  instance.request.memory_bytes = 64 * mebibyte;
  const Answers answers = BERTH_TRY(instance.run());
  BERTH_TRY(answers.are({""}));
  return expect(!answers.worked(1), "with a limit of 64 MiB, the workload used 128");
}

Result<int64_t> share_of_a_core(Rig& rig, int64_t cpu_millis) {
  Instance instance = BERTH_TRY(Instance::of(rig, {"spin 1200"}));
  instance.request.cpu_millis = cpu_millis;
  return BERTH_TRY(instance.run()).number(0);
}

Result<> cpu_millis(Rig& rig) {
  constexpr int64_t most_percent = 30;
  const int64_t limited = BERTH_TRY(share_of_a_core(rig, 200));
  BERTH_TRY(expect(limited <= most_percent, "with a limit of 20% of a core, the workload used ", limited, '%'));
  const int64_t unlimited = BERTH_TRY(share_of_a_core(rig, 0));
  if (unlimited <= most_percent) return skip("the machine is too busy to tell: with no limit it got ", unlimited, '%');
  return {};
}

Result<> pids_limit(Rig& rig) {
  Instance instance = BERTH_TRY(Instance::of(rig, {"fork 64"}));
  instance.request.pids_limit = 32;
  const int64_t made = BERTH_TRY(BERTH_TRY(instance.run()).number(0));
  return expect(made >= 8 && made < 32, "with a limit of 32 processes, the workload made ", made, " more");
}

Result<> disk_bytes(Rig& rig) {
  return expect_inside(rig, [](auto& it) { it.disk_bytes = 32 * mebibyte; }, {"fill /small 4", "fill /large 64"},
                       {"", Answers::refusal});
}

Result<> ulimits(Rig& rig) {
  return expect_inside(rig, [](auto& it) { it.ulimits = {{"nofile", {123, 456}}}; }, {"self open-files"}, {"123 456"});
}

Result<> log_limit(Rig& rig) {
  Instance instance = BERTH_TRY(Instance::of(rig, {"chatter 1024"}));
  if (instance.client) return skip("it keeps no log");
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
      feature("disk_bytes", "The workload cannot write much more than that.", disk_bytes),
      feature("ulimits", "The workload has those resource limits.", ulimits),
      feature("log_limit", "The log keeps the newest output, and about that much.", log_limit),
  };
}

}  // namespace berth::checker
