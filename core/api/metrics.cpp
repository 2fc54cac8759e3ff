// Prometheus's text format. Every label is a name that was checked when it was given, so none needs escaping.
#include "core/api/routes.hpp"

namespace berth {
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

std::string metrics_text(Node& node) {
  Samples backends;
  Samples replicas;
  Samples healthy;
  Samples restarts;
  Samples jobs;
  for (const BackendStatus& backend : node.registry().statuses()) {
    if (backend.loaded()) backends[label("backend", backend.name)] = backend.state == BackendState::ready ? 1 : 0;
  }
  for (const ServiceStatus& service : node.services().statuses({})) {
    const std::string labels = cat(label("project", service.project), ',', label("service", service.name));
    for (const ReplicaStatus& row : service.replicas) {
      ++replicas[cat(labels, ',', label("state", name_of(row.state)))];
      healthy[labels] +=
          row.state == ReplicaState::running && (row.health == Health::none || row.health == Health::healthy) ? 1 : 0;
      restarts[labels] += row.restarts;
    }
  }
  for (const Job& job : node.jobs().list({})) ++jobs[label("outcome", name_of(job.outcome))];
  int64_t claimed = 0;
  for (const InstanceRecord* instance : node.instances().unended()) claimed += instance->demand.memory_bytes;
  return cat(family("backend_ready", "Whether the backend's last probe passed.", backends),
             family("replicas", "Replicas in each state.", replicas),
             family("replicas_serving", "Replicas that are running and healthy.", healthy),
             family("restarts", "Restarts of the current replicas.", restarts),
             family("jobs", "Jobs in the history, by outcome.", jobs),
             family("capacity_memory_bytes", "The node's memory.", {{"", node.services().capacity().memory_bytes}}),
             family("claimed_memory_bytes", "Memory that running instances count for.", {{"", claimed}}));
}

}  // namespace berth
