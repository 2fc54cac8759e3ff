// SPDX-License-Identifier: Apache-2.0
#include "core/node/shutdown.hpp"

namespace berth::node {

void Shutdown::advance() {
  abandoned_.clear();  // A backend may have answered after all.
  const std::set<std::string> projects = stop_jobs();
  if (stop_services(projects) || !projects.empty()) {
    timer_ = node_.loop().after(std::chrono::milliseconds(20), [this] { advance(); });
    return;
  }
  if (abandoned_.empty()) return done_({});
  done_(fail(Status::unavailable, "these may still be running: ", join({abandoned_.begin(), abandoned_.end()})));
}

std::set<std::string> Shutdown::stop_jobs() {
  std::set<std::string> projects;
  for (const Job& job : node_.jobs().table.list({})) {
    if (job.ended() || job.instance.empty()) continue;
    const bool is_new = stopped_jobs_.insert(job.id).second;
    if (is_new) (void)node_.jobs().runner.stop(job.id, Outcome::aborted, {});
    if ((job.unanswered && adopted_.passed()) || node_.registry().find(job.backend) == nullptr) {
      abandoned_.insert(cat("job ", job.id, " on backend ", job.backend));
    } else {
      projects.insert(job.project);
    }
  }
  return projects;
}

bool Shutdown::stop_services(const std::set<std::string>& projects_with_jobs) {
  const std::set<std::string> needed = policy::still_needed(node_.services().all());
  bool any_left = false;
  for (auto& [key, service] : node_.services().table().all()) {
    const bool has_turn = !needed.contains(key) && !projects_with_jobs.contains(service.record.project);
    for (policy::Replica& replica : service.replicas) {
      if (!replica.live()) continue;
      replica.unanswered = replica.unanswered || node_.registry().find(replica.backend) == nullptr;
      if (replica.unanswered) abandoned_.insert(cat("service ", key, " on backend ", replica.backend));
      any_left = any_left || !replica.unanswered;
      if (has_turn && (replica.life == policy::Replica::Life::running || adopted_.passed()))
        node_.services().shut_down(replica);
    }
  }
  return any_left;
}

}  // namespace berth::node
