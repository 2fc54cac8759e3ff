// SPDX-License-Identifier: Apache-2.0
#include "core/api/docker/containers/create_request.hpp"
#include "support/text.hpp"

namespace berth::api::docker {
namespace {

constexpr int64_t default_cpu_period = 100'000;

Result<RestartPolicy> read_restart_policy(const Fields& policy) {
  const std::string name = policy.text("Name");
  const int64_t attempts = policy.number("MaximumRetryCount");
  if (!contains(Strings{"", "no", "always", "unless-stopped", "on-failure"}, name))
    return invalid("invalid restart policy ", quote(name), ": use no, always, on-failure or unless-stopped");
  if (attempts < 0 || attempts > INT_MAX || (attempts > 0 && name != "on-failure"))
    return invalid("invalid restart policy: MaximumRetryCount is only for on-failure, and cannot be negative");
  const bool never = name.empty() || name == "no";
  return RestartPolicy{never                  ? RestartWhen::no
                       : name == "on-failure" ? RestartWhen::on_failure
                                              : RestartWhen::always,
                       static_cast<int>(attempts), 0, name == "always"};
}

Result<> read_cpu_limit(const Fields& said, ReplicaSpec& spec) {
  constexpr int64_t nanos_per_milli = 1'000'000;
  const int64_t nanos = said.number("NanoCpus");
  const int64_t quota = said.number("CpuQuota");
  const int64_t period = said.has("CpuPeriod") ? said.number("CpuPeriod") : default_cpu_period;
  if (nanos != 0 && (quota > 0 || said.has("CpuPeriod")))
    return invalid("NanoCpus cannot be combined with CpuQuota or CpuPeriod");
  if (nanos < 0 || (nanos > 0 && nanos < nanos_per_milli))
    return invalid("NanoCpus is less than a thousandth of a core");
  if (period < 1000 || period > 1'000'000) return invalid("CpuPeriod must be from 1000 to 1000000");
  if (quota > 0 && (quota < 1000 || quota > INT64_MAX / 1000)) return invalid("CpuQuota is out of range");
  spec.cpu_millis = quota > 0 ? quota * 1000 / period : nanos / nanos_per_milli;
  return {};
}

/// The figure is memory and swap together.
Result<> read_swap_limit(const Fields& said, ReplicaSpec& spec) {
  const int64_t total = said.number("MemorySwap");
  if (total > 0 && (spec.memory_bytes <= 0 || total < spec.memory_bytes))
    return invalid("MemorySwap counts memory and swap together, so it needs a Memory that is no larger");
  spec.swap_bytes = total == 0 || spec.memory_bytes == 0 ? 0 : total < 0 ? -1 : total - spec.memory_bytes;
  spec.no_swap = total > 0 && total == spec.memory_bytes;
  return {};
}

}  // namespace

Result<> read_resources(const Fields& host, ReplicaSpec& spec, ServicePolicy& policy, Json& shown) {
  BERTH_TRY(refuse_settings(
      host,
      "BlkioWeight BlkioWeightDevice BlkioDeviceReadBps BlkioDeviceWriteBps BlkioDeviceReadIOps "
      "BlkioDeviceWriteIOps CpuRealtimePeriod CpuRealtimeRuntime CpusetMems KernelMemory KernelMemoryTCP "
      "OomKillDisable CpuCount CpuPercent IOMaximumIOps IOMaximumBandwidth"));
  // The CLI says -1 for none.
  if (host.number("MemorySwappiness") > 0) return refuse_settings(host, "MemorySwappiness");
  for (const auto& [name, limit] : {std::pair("Memory", &spec.memory_bytes), std::pair("CpuShares", &spec.cpu_shares),
                                    std::pair("MemoryReservation", &spec.reserved_memory_bytes)}) {
    if (host.has(name)) *limit = host.number(name);
  }
  if (host.has("CpusetCpus")) spec.cpuset = host.text("CpusetCpus");
  if (!host.raw("PidsLimit").is_null()) spec.pids_limit = std::max<int64_t>(host.number("PidsLimit"), 0);
  for (const char* name : {"NanoCpus", "CpuQuota", "CpuPeriod", "MemorySwap"}) {
    if (host.has(name)) shown.put(name, host.number(name));
  }
  BERTH_TRY(read_cpu_limit(Fields(shown), spec));
  BERTH_TRY(read_swap_limit(Fields(shown), spec));
  if (host.has("RestartPolicy")) policy.restart = BERTH_TRY(read_restart_policy(host.object("RestartPolicy")));
  return {};
}

}  // namespace berth::api::docker
