// SPDX-License-Identifier: Apache-2.0
#include "core/engine/confinement.hpp"

#include "core/engine/engine.hpp"
#include "core/model/protocol/error_codes.hpp"
#include "core/policy/resources/resolution.hpp"

namespace berth::engine {
namespace {

/// The versions on record hold theirs for as long as an update waits, or if it fails.
Resources most_of(const ReplicaSpec& spec, const ServiceRecord* record) {
  Resources most = resources_of(spec);
  if (record == nullptr) return most;
  for (const Version* version : {&record->current, record->previous ? &*record->previous : &record->current}) {
    most = {std::max(most.memory_bytes, version->spec.reserved_memory_bytes),
            std::max(most.cpu_millis, version->spec.reserved_cpu_millis)};
  }
  return most;
}

bool is_as_stored(ServiceSpec asked, const ServiceRecord& record) {
  asked.place.clear();
  std::tie(asked.defaults, asked.file_sources) = std::tie(record.policy.defaults, record.policy.file_sources);
  return to_json(asked).text() == to_json(ServiceSpec{record.current.spec, record.policy}).text();
}

}  // namespace

Result<> check_exec(const Caller& caller, const std::optional<bool>& allowed, std::string_view operation) {
  if (allowed.value_or(caller.local)) return {};
  return forbid(operation, " is off on this node", allowed ? "" : " for tokens and controllers",
                "; set compute.allow_compute_exec to true in its file and restart berthd, which stops no workload");
}

std::shared_ptr<void> ProjectLocks::take(const std::string& project) {
  std::unique_lock lock(mutex_);
  std::erase_if(locks_, [](const auto& it) { return it.second.expired(); });
  std::shared_ptr<std::mutex> own = locks_[project].lock();
  if (!own) locks_[project] = own = std::make_shared<std::mutex>();
  lock.unlock();
  own->lock();
  return {own.get(), [own](void* /*same*/) { own->unlock(); }};
}

Confinement::Confinement(Engine& engine, std::string project)
    : engine_(engine), project_(std::move(project)), services_(engine.system->services_of(project_)) {}

const ServiceRecord* Confinement::service(const std::string& name) const {
  const auto found = std::ranges::find(services_, name, &ServiceRecord::name);
  return found != services_.end() ? &*found : nullptr;
}

std::multimap<std::string, ReplicaSpec> Confinement::versions_with(
    const std::map<std::string, ServiceSpec>& asked) const {
  std::multimap<std::string, ReplicaSpec> specs(asked.begin(), asked.end());
  for (const ServiceRecord& record : services_) {
    if (asked.contains(record.name)) continue;
    specs.emplace(record.name, record.current.spec);
    if (record.previous) specs.emplace(record.name, record.previous->spec);
  }
  return specs;
}

Result<> Confinement::leave_out_privileged(policy::Deployment& deployment) {
  const auto versions = versions_with({});
  Strings privileged;
  for (const auto& [name, spec] : deployment.spec.services) {
    if (service(name) != nullptr && reach_through_sharing(name, versions)) privileged.push_back(name);
  }
  if (privileged.empty()) return {};

  // What is stored is what the administrator's request came to, so this one is read as if it were theirs.
  policy::Deployment theirs = deployment;
  theirs.by_token = false;
  std::map<std::string, ServiceSpec> resolved;
  BERTH_TRY(
      engine_.system->with_catalog({}, [&](const policy::Catalog& catalog, const policy::ServiceRecords& services) {
        if (auto resolution = policy::resolve_resources(theirs, {catalog, services}))
          resolved = std::move(resolution->deployment.spec.services);
        return Result<>();
      }));
  for (const std::string& name : privileged) {
    const ServiceRecord& record = *service(name);
    if (!resolved.contains(name) || !is_as_stored(resolved.at(name), record)) continue;
    const auto named = engine_.image_store.find(record.current.spec.image, {record.policy.platform});
    const std::string& digest = deployment.images.contains(name) ? deployment.images.at(name).digest
                                : named                          ? named->first.digest
                                                                 : record.current.image.digest;
    if (digest != record.current.image.digest) {
      additions_.warnings.push_back(
          cat("service ", quote(name), " keeps the image that it runs, since only an administrator may update it"));
    }
    additions_.actions[name] = "unchanged";
    additions_.backends[name] = record.current.backend;
    additions_.changes[name] = record.change;
    deployment.spec.services.erase(name);
    deployment.spec.inactive.push_back(name);
  }
  return {};
}

Result<> Confinement::check_reach(const policy::Deployment& deployment) const {
  const auto versions = versions_with(deployment.spec.services);
  for (auto [name, spec] : deployment.spec.services) {
    // A port that an administrator gave to a service stays with it.
    if (const ServiceRecord* record = service(name))
      std::erase_if(spec.ports, [record](const ServicePort& it) { return contains(record->policy.ports, it); });
    auto reach = reach_beyond_project(spec);
    if (!reach) reach = reach_through_sharing(name, versions);
    if (reach) return forbid("service ", quote(name), ": a project's token cannot ask for ", *reach);
  }
  return {};
}

// The answer is the same as for an image that is not there, so that the client pulls it, with its own credentials.
Result<> Confinement::check_image(const std::string& image) const {
  const auto found = engine_.image_store.find(image);
  const ImageName name = BERTH_TRY(ImageName::parse(found ? found->first.name : image));
  const auto runs_it = [&name](const ServiceRecord& it) { return it.current.image.name == name.full(); };
  const bool is_nameless = found && found->first.is_nameless();
  if ((!is_nameless && engine_.image_grants.allows(name, project_)) || std::ranges::any_of(services_, runs_it))
    return {};
  return fail(Status::not_found, "project ", project_, " has no image ", printable(image),
              "; pull it, or have an administrator import it with `berth -p ", project_, " image import`")
      .because(images::image_missing);
}

Quota Confinement::quota() const {
  Resources capacity;
  for (const NodeStatus& node : engine_.system->nodes()) capacity = capacity + node.capacity;
  return policy::quota_of(engine_.config, project_, capacity);
}

policy::Holding Confinement::holding(const std::function<bool(const ServiceRecord&)>& counts) const {
  policy::Holding held;
  for (const ServiceRecord& record : services_) {
    if (counts(record)) held.add(most_of(record.current.spec, &record), record.policy.replicas);
  }
  for (const Job& job : engine_.jobs->list(project_)) {
    if (!job.ended()) held.add({job.memory_bytes}, 1);
  }
  return held;
}

Result<> Confinement::admit(JobSpec& spec) {
  if (const auto reach = reach_beyond_project(spec)) return forbid("a project's token cannot ask for ", *reach);
  BERTH_TRY(check_image(spec.image));
  spec.scope = BERTH_TRY(policy::scope_for(project_, quota(), spec.scope));
  return check_room_for_job(BERTH_TRY(with_distrust(spec, engine_.config.jobs.untrusted)).memory_bytes);
}

Result<> Confinement::admit_step(const WorkloadSpec& spec) const {
  if (const auto reach = reach_beyond_project(spec)) return forbid("a project's token cannot ask for ", *reach);
  return check_room_for_job(spec.memory_bytes);
}

Result<> Confinement::check_room_for_job(int64_t memory_bytes) const {
  const policy::Holding before = holding([](const ServiceRecord& /*record*/) { return true; });
  policy::Holding after = before;
  after.add({memory_bytes}, 1);
  return policy::check_quota(project_, quota(), before, after);
}

Result<> Confinement::admit(policy::Deployment& deployment) {
  BERTH_TRY(leave_out_privileged(deployment));
  BERTH_TRY(check_reach(deployment));
  BERTH_TRY(validate(deployment));
  policy::Holding after = holding([&deployment](const ServiceRecord& record) {
    const bool stays =
        !deployment.whole_file || !deployment.remove_orphans || contains(deployment.spec.inactive, record.name);
    return stays && !deployment.spec.services.contains(record.name);
  });
  for (auto& [name, spec] : deployment.spec.services) {
    spec.defaults = Defaults::project;
    spec.file_sources.clear();
    after.add(most_of(spec, service(name)), spec.replicas);
    const auto usable = deployment.images.contains(name) ? Result<>() : check_image(spec.image);
    if (!usable && (!deployment.dry_run || !usable.error().is(images::image_missing)))
      return policy::about(deployment, name, usable);
    if (!usable) additions_.missing_images.push_back(name);
  }
  return policy::check_quota(project_, quota(), holding([](const ServiceRecord& /*record*/) { return true; }), after);
}

void Confinement::complete(policy::DeploymentReport& report) const {
  report.actions.insert(additions_.actions.begin(), additions_.actions.end());
  report.backends.insert(additions_.backends.begin(), additions_.backends.end());
  report.changes.insert(additions_.changes.begin(), additions_.changes.end());
  report.warnings.insert(report.warnings.end(), additions_.warnings.begin(), additions_.warnings.end());
  for (const std::string& name : additions_.missing_images) {
    if (!contains(report.missing_images, name)) report.missing_images.push_back(name);
  }
}

}  // namespace berth::engine
