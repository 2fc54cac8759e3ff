// SPDX-License-Identifier: Apache-2.0
// What an apply makes of a project's services, on a node and at a controller alike.
#pragma once

#include "core/model/backend_status.hpp"
#include "core/policy/services/service.hpp"

namespace berth::policy {

struct Deployment {
  std::string project;
  ProjectSpec spec;
  bool dry_run = false;
  bool remove_orphans = false;
  bool whole_file = true;  ///< Otherwise the project's other services are no orphans.
  bool by_token = false;   ///< A project's token asks, so it may reach nothing beyond the project.
  /// For a rollback: the revision, and by service its image. The specs are then resolved already.
  int64_t rollback_to = 0;
  std::map<std::string, ImageId> images;
};

struct DeploymentReport {
  StringMap actions;       ///< By service: create, update, restart, change, start, unchanged, adopt, remove or orphan.
  StringMap backends;      ///< By service.
  Strings missing_images;  ///< Services that lack theirs, which only a dry run allows.
  std::map<std::string, RawJson> placements;  ///< By service, from a controller's dry run: its verdict on each node.
  StringMap refusals;                         ///< Likewise: why the real thing would be refused.
  Strings warnings;
  StringMap changes;  ///< By service, what its status has as `change` until another apply changes it.

  void fields(auto& field) {
    BERTH_FIELDS(field.always, actions, backends, missing_images);
    BERTH_FIELDS(field.optional, placements, refusals, warnings, changes);
  }
};

/// Puts the service's name, and where it was written, before an error.
Result<> about(const Deployment& deployment, const std::string& name, Result<> outcome);
/// The checks that need nothing but the request.
Result<> validate(const Deployment& deployment);

/// Of its spec and its image.
std::string fingerprint_of(const Version& version);
bool same_replicas(const Version& a, const Version& b);

/// What the user should know of a service that is accepted: the defaults that this backend cannot give it.
void warn_of_missing_defaults(DeploymentReport& report, const std::string& name, const ServiceSpec& spec,
                              const BackendStatus& backend);

/// Whether a service may stay on this backend. One that is not there cannot say, and the service waits for it.
/// `platform` is that of the image which it is to have.
bool may_stay_on(const BackendStatus* backend, const ServiceSpec& spec, const std::string& platform);

/// What a daemon has found out about one of a request's services.
struct Proposal {
  Version version;  ///< With its image and backend pinned, as far as they can be.
  bool image_missing = false;
  bool must_replace = false;  ///< Its replicas cannot be told of its new policy.
  bool has_failed = false;    ///< A replica has, though the service may not show that.
};

struct ApplyInput {
  const Deployment& deployment;
  const ServiceMap& services;
  std::map<std::string, Proposal> proposals;  ///< By name.
  std::string id;  ///< A fresh one. It marks what is changed, and the anonymous volumes of replicas that are added.
  /// The image's own check. Fails if the image is not at hand.
  std::function<Result<std::optional<HealthCheck>>(const ImageId&)> health_check_of;
  /// Adds what only a node or only a controller decides, such as ports. The record is about to replace `old`, if any.
  std::function<Result<>(ServiceRecord& record, const Service* old)> complete;
};

struct ServiceChange {
  ServiceRecord record;
  bool differs = false;  ///< From what is stored.
  bool updates = false;  ///< It has a new version.
  bool revives = false;  ///< Its ended replicas are to start again, whatever their policy.
};

struct ApplyPlan {
  std::vector<ServiceRecord> removals;
  std::vector<ServiceChange> changes;  ///< Each after those that it needs.
  DeploymentReport report;
};

/// Null if there is no such service, or it is being removed.
const Service* existing_service(const ServiceMap& services, const std::string& project, const std::string& name);
/// Whether the request leaves out one of its project's services.
bool is_orphan(const Deployment& deployment, const Service& service);

/// Either all of the plan is to be stored or none.
Result<ApplyPlan> plan_apply(const ApplyInput& input);

}  // namespace berth::policy
