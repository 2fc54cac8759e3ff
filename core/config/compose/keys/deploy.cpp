// SPDX-License-Identifier: Apache-2.0
// Replicas, restarts, updates and limits, whether they are written under `deploy` or beside it.
#include "core/config/compose/keys/keys.hpp"
#include "support/text.hpp"

namespace berth::config::compose {
namespace {

// The kernel's bounds for CPU bandwidth, in microseconds, and for weights.
constexpr int64_t least_cpu_slice = 1000;
constexpr int64_t longest_cpu_period = 1'000'000;
constexpr int64_t usual_cpu_period = 100'000;
constexpr int64_t least_cpu_shares = 2;
constexpr int64_t most_cpu_shares = 262'144;

/// False if there is no such policy.
bool set_restart(RestartPolicy& policy, std::string_view word) {
  policy.at_boot = word == "always" || word == "any";
  policy.when = policy.at_boot || word == "unless-stopped" ? RestartWhen::always
                : word == "on-failure"                     ? RestartWhen::on_failure
                                                           : RestartWhen::no;
  return policy.when != RestartWhen::no || contains(Strings{"no", "none", "false", ""}, word);
}

Result<> read_restart(ServiceReader& reader, const Yaml& node) {
  const auto [when, attempts] = cut(node.text, ':');
  const auto most = parse_integer<uint16_t>(attempts.value_or("0"));
  RestartPolicy policy{.max_attempts = most.value_or(0)};
  if (!set_restart(policy, when) || !most || (attempts && policy.when != RestartWhen::on_failure))
    return reader.refuse(node, quote(node.text), " is not no, always, unless-stopped or on-failure[:N]");
  if (reader.service["deploy"].find("restart_policy") == nullptr) reader.spec.restart = policy;  // That one wins.
  return {};
}

Result<> read_restart_policy(ServiceReader& reader, const Yaml& node) {
  RestartPolicy& policy = reader.spec.restart;
  std::string condition = "any";
  reader.read(node, {{"condition", reader.one_of("any on-failure none unless-stopped always no", &condition)},
                     {"delay", into(policy.delay_ms, milliseconds)},
                     {"max_attempts", into(policy.max_attempts, count)}});
  set_restart(policy, condition);
  return {};
}

Result<> read_update_config(ServiceReader& reader, const Yaml& node) {
  std::string order;
  std::string on_failure;
  reader.read(node, {{"parallelism", into(reader.spec.update_parallelism, count)},
                     {"delay", into(reader.spec.update_delay_ms, milliseconds)},
                     {"order", reader.one_of("start-first stop-first", &order)},
                     {"failure_action", reader.one_of("pause rollback", &on_failure)}});
  reader.spec.roll_back = on_failure == "rollback";
  reader.spec.start_first = order == "start-first";
  reader.spec.stop_first = order == "stop-first";
  return {};
}

Result<> read_constraint(ServiceReader& reader, const Yaml& node) {
  reader.spec.constraints.require.push_back(BERTH_TRY(node.here(parse_constraint(node.text))));
  return {};
}

/// For a value that two keys can give. A zero in one leaves the other's.
Yaml::Visit unless_zero(int64_t& target, Result<int64_t> (*read)(const Yaml&)) {
  return [&target, read](const Yaml& node) -> Result<> {
    if (const int64_t value = BERTH_TRY(read(node)); value != 0) target = value;
    return {};
  };
}

Yaml::Visit deploy_section(ServiceReader& reader) {
  ServiceSpec& spec = reader.spec;
  const auto limits = reader.nested({{"cpus", unless_zero(spec.cpu_millis, millicores)},
                                     {"memory", unless_zero(spec.memory_bytes, limit)},
                                     {"pids", unless_zero(spec.pids_limit, number)}});
  const auto reservations = reader.nested({{"cpus", into(spec.reserved_cpu_millis, millicores)},
                                           {"memory", unless_zero(spec.reserved_memory_bytes, limit)}});
  return reader.nested({{"replicas", into(spec.replicas, count)},
                        {"mode", reader.one_of("replicated")},
                        {"endpoint_mode", reader.one_of("dnsrr")},
                        {"labels", ignore},  // They are a Swarm service's, and no container gets them.
                        {"resources", reader.nested({{"limits", limits}, {"reservations", reservations}})},
                        {"placement", reader.nested({{"constraints", reader.each(reader.by(read_constraint))},
                                                     {"max_replicas_per_node", into(spec.max_per_node, count)}})},
                        {"update_config", reader.by(read_update_config)},
                        {"restart_policy", reader.by(read_restart_policy)}});
}

/// Docker moves a weight that is out of range to the nearest bound.
Result<int64_t> cpu_weight(const Yaml& node) {
  const int64_t shares = BERTH_TRY(node.as_integer(0, INT64_MAX));
  return shares == 0 ? 0 : std::clamp(shares, least_cpu_shares, most_cpu_shares);
}

Result<int64_t> number_or_zero(const Yaml& node) { return node.kind == Yaml::Kind::null ? 0 : number(node); }

Result<> read_cpu_quota(ServiceReader& reader) {
  const Yaml& quota_node = reader.service["cpu_quota"];
  const Yaml& period_node = reader.service["cpu_period"];
  const int64_t quota = BERTH_TRY(number_or_zero(quota_node));
  const int64_t period = BERTH_TRY(number_or_zero(period_node));
  if (period != 0 && (period < least_cpu_slice || period > longest_cpu_period))
    return reader.refuse(period_node, "the value is in microseconds, from ", least_cpu_slice, " to ",
                         longest_cpu_period);
  if (quota <= 0) return {};
  if (quota < least_cpu_slice || quota > INT32_MAX)
    return reader.refuse(quota_node, "the value is in microseconds, from ", least_cpu_slice, " to ", INT32_MAX);
  if (reader.spec.cpu_millis != 0) return reader.refuse(quota_node, "this key cannot be combined with cpus");
  reader.spec.cpu_millis = quota * 1000 / (period == 0 ? usual_cpu_period : period);
  return {};
}

/// Compose's figure is memory and swap together.
Result<> read_swap(ServiceReader& reader) {
  const Yaml& node = reader.service["memswap_limit"];
  const int64_t total = BERTH_TRY(number_or_zero(node));
  const int64_t memory = reader.spec.memory_bytes;
  if (total > 0 && (memory == 0 || total < memory))
    return reader.refuse(node, "the limit counts memory and swap together, so it needs a mem_limit that is no larger");
  if (total != 0 && memory != 0) reader.spec.swap_bytes = total < 0 ? -1 : total - memory;
  reader.spec.no_swap = total > 0 && total == memory;
  return {};
}

}  // namespace

Readers deploy_readers(ServiceReader& reader) {
  ServiceSpec& spec = reader.spec;
  Readers readers{{"scale", into(spec.replicas, count)},
                  {"restart", reader.by(read_restart)},
                  {"deploy", deploy_section(reader)},
                  {"mem_limit", unless_zero(spec.memory_bytes, limit)},
                  {"mem_reservation", unless_zero(spec.reserved_memory_bytes, limit)},
                  {"cpus", unless_zero(spec.cpu_millis, millicores)},
                  {"pids_limit", unless_zero(spec.pids_limit, number)},
                  {"cpuset", into(spec.cpuset, &Yaml::as_string)},
                  {"cpu_shares", into(spec.cpu_shares, cpu_weight)},
                  {"oom_score_adj", integer_into(spec.oom_score_adj, -1000, 1000)}};
  // complete_limits reads these.
  return ignoring("cpu_quota cpu_period memswap_limit", std::move(readers));
}

void complete_limits(ServiceReader& reader) {
  reader.note(read_cpu_quota(reader));
  reader.note(read_swap(reader));
}

}  // namespace berth::config::compose
