// SPDX-License-Identifier: Apache-2.0
// Prometheus's text format. Every label is a name that was checked when it was given, so none needs escaping.
#include "core/api/v1/routes.hpp"
#include "core/engine/engine.hpp"
#include "core/model/syntax/names.hpp"

namespace berth::api {
namespace {

using Samples = std::map<std::string, int64_t>;  // By labels.

std::string family(std::string_view name, std::string_view help, const Samples& samples) {
  std::string text = cat("# HELP berth_", name, ' ', help, "\n# TYPE berth_", name, " gauge\n");
  for (const auto& [labels, value] : samples)
    text += cat("berth_", name, labels.empty() ? "" : cat('{', labels, '}'), ' ', value, '\n');
  return text;
}

std::string label(std::string_view name, std::string_view value) { return cat(name, "=\"", value, '"'); }

}  // namespace

std::string metrics_text(engine::Engine& engine) {
  Samples backends;
  Samples replicas;
  Samples healthy;
  Samples restarts;
  Samples jobs;
  for (const BackendStatus& backend : engine.system->backends()) {
    const std::string node = backend.node.empty() ? "" : cat(',', label("node", backend.node));
    if (backend.loaded() && is_backend_name(backend.name))
      backends[label("backend", backend.name) + node] = backend.state == BackendState::ready ? 1 : 0;
  }
  for (const ServiceStatus& service : engine.services->statuses({})) {
    const std::string labels = cat(label("project", service.project), ',', label("service", service.name));
    for (const ReplicaStatus& row : service.replicas) {
      ++replicas[cat(labels, ',', label("state", name_of(row.state)))];
      healthy[labels] +=
          row.state == ReplicaState::running && (row.health == Health::none || row.health == Health::healthy) ? 1 : 0;
      restarts[labels] += row.restarts;
    }
  }
  for (const Job& job : engine.jobs->list({})) ++jobs[label("outcome", name_of(job.outcome))];
  int64_t capacity = 0;
  int64_t claimed = 0;
  Samples alive;
  Samples strays;
  for (const NodeStatus& node : engine.system->nodes()) {
    if (!node.id.empty()) alive[label("node", node.id)] = node.alive ? 1 : 0;
    const StrayList found = node.strays.value_or(StrayList{});
    if (!node.id.empty()) strays[label("node", node.id)] = std::ssize(found.instances) + std::ssize(found.roots);
    if (node.origin != Origin::agentless) capacity += node.capacity.memory_bytes;
    claimed += node.use.memory_bytes;
  }
  const store::StoreHealth store = engine.records.health();
  Samples alarms;
  if (store.bytes) {
    for (const char* alarm : {"CORRUPT", "NOSPACE"})
      alarms[label("alarm", alarm)] = contains(store.alarms, alarm) ? 1 : 0;
  }
  return cat(family("store_healthy", "Whether the store takes changes.", {{"", store.problems.empty() ? 1 : 0}}),
             family("etcd_alarm", "Whether etcd has raised the alarm.", alarms),
             family("etcd_database_bytes", "The size of etcd's database.",
                    store.bytes ? Samples{{"", *store.bytes}} : Samples{}),
             family("backend_ready", "Whether the backend's last probe passed.", backends),
             family("replicas", "Replicas in each state.", replicas),
             family("replicas_serving", "Replicas that are running and healthy.", healthy),
             family("restarts", "Restarts of the current replicas.", restarts),
             family("jobs", "Jobs in the history, by outcome.", jobs),
             family("node_alive", "Whether the node answers.", alive),
             family("strays", "Instances and containers' files that the node has no record of.", strays),
             family("capacity_memory_bytes", "The memory of the node, or of all nodes.", {{"", capacity}}),
             family("claimed_memory_bytes", "Memory that running instances count for.", {{"", claimed}}));
}

}  // namespace berth::api
