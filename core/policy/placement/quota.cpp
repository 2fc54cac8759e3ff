// SPDX-License-Identifier: Apache-2.0
#include "core/policy/placement/quota.hpp"

#include "core/model/protocol/error_codes.hpp"
#include "core/model/syntax/units.hpp"
#include "support/text.hpp"

namespace berth::policy {

void Holding::add(const Resources& each, int count) {
  // More than any machine has, and small enough that no sum of a request's figures can overflow.
  constexpr int64_t most = int64_t{1} << 48;
  const auto plus = [count](int64_t sum, int64_t one) {
    return std::min(sum + std::clamp(one, int64_t{0}, int64_t{most}) * count, INT64_MAX / 2);
  };
  reserved = {plus(reserved.memory_bytes, each.memory_bytes), plus(reserved.cpu_millis, each.cpu_millis)};
  containers += count;
}

Quota quota_of(const DaemonConfig& config, const std::string& project, const Resources& capacity) {
  const auto found = config.quotas.find(config.quotas.contains(project) ? project : "*");
  Quota quota = found != config.quotas.end() ? found->second : Quota{};
  if (quota.memory_bytes == 0) quota.memory_bytes = capacity.memory_bytes / 2;
  if (quota.cpu_millis == 0) quota.cpu_millis = capacity.cpu_millis / 2;
  if (!quota.scopes) quota.scopes = config.jobs.scopes.contains(project) ? Strings{project} : Strings{};
  return quota;
}

Result<> check_quota(const std::string& project, const Quota& quota, const Holding& before, const Holding& after) {
  const auto exceeds = [](int64_t had, int64_t wanted, int64_t limit) { return wanted > had && wanted > limit; };
  const auto refuse = [&project](std::string_view key, const auto& wanted, const auto& limit) {
    return forbid("project ", project, " would hold ", wanted, ", and its quota is ", limit,
                  "; an administrator can raise quotas.", project, '.', key);
  };
  const auto cores = [](int64_t millis) { return cat(millis / 1000, '.', cat(1000 + millis % 1000).substr(1)); };
  const Resources& reserved = after.reserved;
  if (exceeds(before.reserved.memory_bytes, reserved.memory_bytes, quota.memory_bytes))
    return refuse("memory", format_bytes(reserved.memory_bytes) + " of memory", format_bytes(quota.memory_bytes));
  if (exceeds(before.reserved.cpu_millis, reserved.cpu_millis, quota.cpu_millis))
    return refuse("cpus", cores(reserved.cpu_millis) + " cores", cores(quota.cpu_millis));
  if (exceeds(before.containers, after.containers, quota.containers))
    return refuse("containers", cat(after.containers, " containers"), quota.containers);
  return {};
}

Result<std::string> scope_for(const std::string& project, const Quota& quota, const std::string& asked) {
  const Strings scopes = quota.scopes.value_or(Strings{});
  if (asked.empty()) return scopes.empty() ? "" : scopes.front();
  if (contains(scopes, asked)) return asked;
  return forbid("project ", project, " may not use the scope ", quote(asked),
                "; an administrator can add it to quotas.", project, ".scopes");
}

}  // namespace berth::policy
