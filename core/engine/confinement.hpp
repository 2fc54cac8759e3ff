// SPDX-License-Identifier: Apache-2.0
// What callers other than the administrator may ask for.
#pragma once

#include <mutex>

#include "core/engine/client.hpp"
#include "core/model/job.hpp"
#include "core/policy/placement/quota.hpp"
#include "core/policy/services/apply.hpp"

namespace berth::engine {

struct Engine;

/// Whether the caller may exec or attach, where `allowed` is the node's compute.allow_compute_exec.
Result<> check_exec(const Caller& caller, const std::optional<bool>& allowed, std::string_view operation);

/// Makes a check of a project and its change one step. Any thread.
class ProjectLocks {
 public:
  /// Waits until nobody else holds the result for that project.
  [[nodiscard]] std::shared_ptr<void> take(const std::string& project);

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<std::mutex>> locks_;
};

/// The checks of one request. Hold the project's lock until what has passed them is stored.
class Confinement {
 public:
  Confinement(Engine& engine, std::string project);

  /// Gives it its scope too.
  Result<> admit(JobSpec& spec);
  /// What each RUN of a build will have, before berth gives it its mounts.
  [[nodiscard]] Result<> admit_step(const WorkloadSpec& spec) const;
  /// Fails with `image_missing` unless the project may use it.
  [[nodiscard]] Result<> check_image(const std::string& image) const;
  /// It takes out of the deployment the services that only an administrator may change, if it would not change them.
  Result<> admit(policy::Deployment& deployment);
  /// Adds to the deployment's report what has been taken out, or for a dry run let through.
  void complete(policy::DeploymentReport& report) const;

 private:
  [[nodiscard]] const ServiceRecord* service(const std::string& name) const;
  /// The project's services as they would be, with the versions that may still be at work.
  [[nodiscard]] std::multimap<std::string, ReplicaSpec> versions_with(
      const std::map<std::string, ServiceSpec>& asked) const;
  Result<> leave_out_privileged(policy::Deployment& deployment);
  [[nodiscard]] Result<> check_reach(const policy::Deployment& deployment) const;
  [[nodiscard]] Quota quota() const;
  [[nodiscard]] Result<> check_room_for_job(int64_t memory_bytes) const;
  /// With only the services that `counts`.
  [[nodiscard]] policy::Holding holding(const std::function<bool(const ServiceRecord&)>& counts) const;

  Engine& engine_;
  std::string project_;
  std::vector<ServiceRecord> services_;
  policy::DeploymentReport additions_;
};

}  // namespace berth::engine
