// SPDX-License-Identifier: Apache-2.0
#include "core/policy/services/containers.hpp"

#include "core/base/digest.hpp"
#include "core/policy/services/planner.hpp"
#include "support/launch.hpp"

namespace berth::policy {
namespace {

std::string digits_of(const std::string& text) { return digest_of(text).substr(std::string_view("sha256:").size()); }

}  // namespace

std::string long_id(const std::string& container) { return (container + digits_of(container)).substr(0, 64); }

std::string long_id(const NetworkRecord& network) { return digits_of(cat(network.key(), ' ', network.created_ms)); }

std::string container_name(const ServiceRecord& record, int replica) {
  const std::string& given = record.policy.container_name;
  return given.empty() ? cat(record.project, '-', record.name, '-', replica) : given;
}

StringMap container_labels(const ServiceRecord& record, const ReplicaRecord& replica) {
  StringMap labels = record.policy.labels;
  if (record.standalone) return labels;
  labels["com.docker.compose.project"] = record.project;
  labels["com.docker.compose.service"] = record.name;
  labels["com.docker.compose.container-number"] = cat(replica.replica);
  labels["com.docker.compose.config-hash"] = replica.revision;
  labels["com.docker.compose.oneoff"] = "False";
  return labels;
}

bool has_the_name(const Service& service, const Replica& replica) {
  const auto rank = [](const Replica& it) { return std::tuple(it.ready(), it.live(), it.sequence); };
  return !service.any_replica([&](const Replica& other) {
    return other.replica == replica.replica && other.container != replica.container && rank(other) > rank(replica);
  });
}

Error failure_to_start(const ExitRecord& exit) {
  if (exit.code == exit_no_such_command) return invalid(exit.message).because(no_such_command);
  if (exit.code == exit_not_executable) return invalid(exit.message).because(not_executable);
  return fail(Status::failed, exit.message);
}

bool has_come_to_rest(const Service& service) {
  const ServiceRecord& record = service.record;
  if (service.any_replica(&Replica::live)) return false;
  if (record.removing || !record.stopped.empty()) return true;
  if (service.replicas.empty()) return false;
  const Replica& last = service.replicas.back();
  return !last.dismissed && (last.told_to_end || !restart_time(record.policy.restart, last));
}

StringMap link_variables(const std::string& from, const std::string& alias, const ServiceRecord& target,
                         const Replica& running) {
  std::string prefix = upper(alias);
  std::ranges::replace(prefix, '-', '_');
  StringMap variables{{prefix + "_NAME", cat('/', from, '/', alias)}};
  for (const std::string& exposed : target.policy.expose) {
    const auto [port, named] = cut(exposed, '/');
    const std::string_view protocol = named.value_or("tcp");
    const std::string url = cat(protocol, "://", running.address, ':', port);
    const std::string name = cat(prefix, "_PORT_", port, '_', upper(protocol));
    variables.insert({{prefix + "_PORT", url},
                      {name, url},
                      {name + "_ADDR", running.address},
                      {name + "_PORT", std::string(port)},
                      {name + "_PROTO", std::string(protocol)}});
  }
  for (const std::string& entry : running.exec.env) {
    const auto [name, value] = cut(entry, '=');
    if (name != "HOME" && name != "PATH" && name != "HOSTNAME")
      variables[cat(prefix, "_ENV_", name)] = value.value_or("");
  }
  return variables;
}

}  // namespace berth::policy
