// SPDX-License-Identifier: Apache-2.0
#include "core/node/deployer.hpp"

#include "core/model/syntax/names.hpp"
#include "core/node/trial.hpp"
#include "core/node/volumes.hpp"
#include "core/policy/resources/resolution.hpp"
#include "core/policy/services/ports.hpp"
#include "core/runtime/placed_files.hpp"

namespace berth::node {
namespace {

/// Another request has changed what the names of the networks and volumes mean.
constexpr Cause overtaken{"overtaken"};

/// Finds out what plan_apply() needs to know, by asking the backends, and stores its plan.
class Deployer {
 public:
  Deployer(Node& node, const policy::Deployment& asked) : node_(node), unresolved_(asked) {}

  Result<policy::DeploymentReport> run() {
    if (policy::needs_held_volumes(unresolved_))
      held_volumes_ = keys_of(BERTH_TRY(list_volumes_to_apply(node_, unresolved_.project)));
    asked_ = BERTH_TRY(node_.ask([this] { return resolve(); })).deployment;
    for (const auto& [name, spec] : asked_.spec.services) BERTH_TRY(policy::about(asked_, name, propose(name, spec)));
    const auto has_ports = [](const auto& entry) { return !entry.second.ports.empty(); };
    // Read afresh, since the user may have allowed a port a moment ago.
    if (std::ranges::any_of(asked_.spec.services, has_ports))
      firewall_ = network::input_policies_of(network::read_host_firewall().value_or({}));
    return node_.ask([this] { return commit(); });
  }

 private:
  Result<policy::Resolution> resolve() {
    return policy::resolve_resources(unresolved_, {node_.catalog(), node_.services().records(), held_volumes_});
  }

  /// Takes the service through every check of a start, which also decides its image and backend.
  Result<> propose(const std::string& name, const ServiceSpec& spec) {
    LaunchRequest request = trial_request(asked_.project, name, spec);
    if (!backends_named_in(spec.constraints).empty()) node_.await_probes();
    const auto old = BERTH_TRY(node_.ask([&]() -> Result<std::optional<Version>> {
      if (const auto elsewhere = unmet_constraint(spec.constraints, node_.name(), node_.registry().statuses()))
        return invalid(*elsewhere, ", and this node is ", node_.id());
      if (spec.max_per_node > 0 && spec.replicas > spec.max_per_node)
        return invalid("one node may run only ", spec.max_per_node, " of its replicas");
      const policy::Service* service = policy::existing_service(node_.services().all(), asked_.project, name);
      if (service != nullptr) BERTH_TRY(policy::check_own(*service));
      const Version* current = service != nullptr ? &service->record.current : nullptr;
      set_image(request, name, current);
      if (current == nullptr) return std::nullopt;
      const BackendStatus* backend = policy::find_backend(node_.registry().statuses(), current->backend);
      if (spec.backend.empty() && spec.preferred_backend == current->spec.preferred_backend &&
          policy::may_stay_on(backend, spec, platform_of(request)))
        request.spec.backend = current->backend;
      return *current;
    }));
    const auto own = old && old->own_networking ? std::optional(request.own_networking) : std::nullopt;
    if (old && request.image &&
        policy::same_replicas(*old, {{}, spec, {{}, request.image->first.digest}, old->backend, own})) {
      proposals_[name] = {*old};
      backends_[name] = old->backend;
      return {};
    }
    const auto trial = try_service(node_, spec, request);
    if (!trial && (!trial.error().is(images::image_missing) || !asked_.dry_run)) return trial.error();
    proposals_[name] = {trial ? trial->version : Version{new_id(), spec}, !trial};
    backends_[name] =
        trial ? trial->version.backend
              : node_.choose_backend(policy::requirements_of(request.spec, platform_of(request))).value_or({}).name;
    if (trial) images_.push_back(trial->image);
    return {};
  }

  // The rest is for the loop's thread.
  void set_image(LaunchRequest& request, const std::string& name, const Version* old) {
    if (asked_.images.contains(name)) {
      request.pinned_digest = asked_.images.at(name).digest;
      request.image = node_.images().find(asked_.images.at(name));
      return;
    }
    request.image = find_image(node_.parts(), request.spec, request.platform);
    if (request.image || old == nullptr || old->spec.image != request.spec.image) return;
    const auto kept = node_.images().find(old->image);
    if (kept && admits_platform(request.platform, kept->second->platform)) request.image = kept;
  }

  [[nodiscard]] policy::PortBook port_book() const {
    policy::PortBook book = node_.network_sync().port_book();
    for (const auto& [key, service] : node_.services().all()) {
      const ServiceRecord& record = service.record;
      const bool replaced = record.project == asked_.project && asked_.spec.services.contains(record.name);
      const bool goes = replaced || record.removing || (asked_.remove_orphans && policy::is_orphan(asked_, service));
      for (const ServicePort& port : record.published) (goes ? book.released : book.taken).push_back(port);
    }
    return book;
  }

  Result<> complete(ServiceRecord& record, const policy::Service* old, policy::PortBook& ports) const {
    const ServiceSpec& spec = asked_.spec.services.at(record.name);
    if (old != nullptr && !policy::same_replicas(old->record.current, record.current))
      BERTH_TRY(check_room(resources_of(spec), node_.services().capacity()));
    record.policy.file_sources = runtime::local_sources(spec.files, spec.file_sources);
    record.published = BERTH_TRY(
        policy::assign_ports(record.current.own_networking ? ServicePorts() : spec.ports, record.published, ports));
    return {};
  }

  Result<policy::DeploymentReport> commit() {
    policy::Resolution latest = BERTH_TRY(resolve());
    if (to_json(latest.deployment.spec).text() != to_json(asked_.spec).text())
      return fail(Status::conflict, "the project's networks or volumes were changed meanwhile; apply it again")
          .because(overtaken);
    BERTH_TRY(node_.check_subnets(latest.catalog));
    BERTH_TRY(policy::check_address_clashes(asked_, node_.services().all()));
    const auto health_check_of = [this](const ImageId& image) -> Result<std::optional<HealthCheck>> {
      return BERTH_TRY(node_.images().find(image)).second->config.healthcheck;
    };
    policy::PortBook ports = port_book();
    policy::ApplyPlan plan =
        BERTH_TRY(policy::plan_apply({asked_, node_.services().all(), proposals_, new_id(), health_check_of,
                                      [&](auto& record, auto old) { return complete(record, old, ports); }}));
    plan.report.backends = backends_;
    plan.report.warnings.insert(plan.report.warnings.begin(), latest.warnings.begin(), latest.warnings.end());
    std::vector<ServiceRecord> records = std::move(plan.removals);
    for (ServiceRecord& removed : records) {
      removed.published.clear();
      if (removed.previous) removed.previous->ports.reset();
    }
    Strings revived;
    for (policy::ServiceChange& change : plan.changes) {
      const std::string& name = change.record.name;
      if (const BackendStatus* backend =
              policy::find_backend(node_.registry().statuses(), change.record.current.backend))
        policy::warn_of_missing_defaults(plan.report, name, asked_.spec.services.at(name), *backend);
      for (const std::string& advice : advice_on(change.record.published, firewall_))
        plan.report.warnings.push_back(cat("service ", quote(name), ": ", advice));
      if (change.revives) revived.push_back(change.record.key());
      if (change.differs || change.revives) records.push_back(std::move(change.record));
    }
    if (asked_.dry_run) return plan.report;
    BERTH_TRY(node_.change_catalog(std::move(latest.catalog), [&](store::Changes changes) {
      return node_.services().put(records, std::move(changes), revived);
    }));
    return plan.report;
  }

  Node& node_;
  const policy::Deployment& unresolved_;
  Strings held_volumes_;
  policy::Deployment asked_;
  std::map<std::string, policy::Proposal> proposals_;
  StringMap backends_;
  InputPolicies firewall_;
  std::vector<images::ImageHandle> images_;  ///< Until the services hold their own leases.
};

}  // namespace

Result<policy::DeploymentReport> deploy_on(Node& node, const policy::Deployment& deployment) {
  constexpr int most_attempts = 3;
  for (int attempt = 1;; ++attempt) {
    auto report = Deployer(node, deployment).run();
    if (report || !report.error().is(overtaken) || attempt == most_attempts) return report;
  }
}

}  // namespace berth::node
