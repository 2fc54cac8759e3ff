// What an apply or a command makes of a service's record, on a node and at a controller alike. All of it is pure.
#pragma once

#include "core/model/backend_status.hpp"
#include "core/node/service_view.hpp"

namespace berth {

struct Deployment {
  std::string project;
  ProjectSpec spec;
  bool dry_run = false;
  bool remove_orphans = false;
  bool whole_file = true;  ///< Otherwise the project's other services are no orphans.
  bool by_token = false;   ///< A project's token asks, so it may reach nothing beyond the project.
};

struct DeploymentReport {
  StringMap actions;       ///< By service: create, update, restart, change, start, unchanged, adopt, remove or orphan.
  StringMap backends;      ///< By service.
  Strings missing_images;  ///< Services that lack theirs, which only a dry run allows.
  std::map<std::string, RawJson> placements;  ///< By service, from a controller's dry run: its verdict on each node.
  StringMap refusals;                         ///< Likewise: why the real thing would be refused.
  Strings warnings;

  void fields(auto& field) {
    field.always("actions", actions);
    field.always("backends", backends);
    field.always("missing_images", missing_images);
    field.optional("placements", placements);
    field.optional("refusals", refusals);
    field.optional("warnings", warnings);
  }
};

/// Puts the service's name, and where it was written, before an error.
Result<> about(const Deployment& deployment, const std::string& name, Result<> outcome);
/// The checks that need nothing but the request.
Result<> validate(const Deployment& deployment);
/// Fails unless a service's `platform` admits the one that `holder` has.
Result<> check_platform(const std::string& asked, const std::string& actual, std::string_view holder);
/// Whether the request leaves out one of its project's services.
bool is_orphan(const Deployment& deployment, const ServiceRecord& record);
/// The request's services, each after those that it needs. `staying` are the project's others.
Result<Strings> order_of(const Deployment& deployment, const std::vector<const ServiceRecord*>& staying);
/// Whether it asks to be restarted along with a service that the report has as updated or restarted.
bool follows_update(const ServiceSpec& spec, const DeploymentReport& report);

/// Of its spec and its image.
std::string fingerprint_of(const Version& version);
bool same_replicas(const Version& a, const Version& b);
/// What the record becomes with this version as its current one. The fallback is the oldest version still at work.
ServiceRecord with_version(const Service& service, Version next);

/// What `up` makes of a record whose policy is to be `spec`'s: nothing of it is stopped or halted, and replicas that
/// are added get anonymous volumes of their own, by `tag`.
void bring_up(ServiceRecord& record, const ServiceSpec& spec, bool is_new, const std::string& tag);
/// Whether `up` has anything of it to start: a replica that is stopped or has ended, or an update that is halted.
bool is_down(const Service& service);
/// The action for a report.
std::string action_for(const ServiceRecord* old, const ServiceRecord& record, bool update, bool down);
/// What the user should know of a service that is accepted: the defaults that this backend cannot give it.
void warn_of_missing_defaults(DeploymentReport& report, const std::string& name, const ServiceSpec& spec,
                              const BackendStatus& backend);

/// For one that waits for the health of a service with no check.
std::string lacks_check_warning(const std::string& name, const std::string& needed);

enum class Command { stop, start, restart, unload };
/// For one replica, or with none for all.
Result<ServiceRecord> after_command(ServiceRecord record, Command what, std::optional<int> replica);

}  // namespace berth
