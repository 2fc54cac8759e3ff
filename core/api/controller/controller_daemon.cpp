#include "core/api/controller/controller_daemon.hpp"

#include "core/store/disk.hpp"

#include <thread>

namespace berth {

using namespace std::chrono_literals;

Json ControllerDaemon::backends() {
  return controller_.ask([this] {
    Json rows = Json::array();
    for (const auto& [id, target] : plane().state.targets.all()) {
      const std::string silence = plane().targets.silence_of(id);
      for (BackendStatus backend : target.facts.value_or(Facts{}).backends) {
        if (!silence.empty())
          std::tie(backend.state, backend.reason) = std::pair(BackendState::unavailable, "its node: " + silence);
        rows.append(to_json(backend)).put("node", id);
      }
    }
    return rows;
  });
}

Json ControllerDaemon::nodes() {
  return controller_.ask([this] { return plane().targets.list(); });
}

Result<ImageId> ControllerDaemon::pull_in_backend(const PullRequest& /*request*/) {
  return fail(Status::unsupported, "nodes get their images from the controller");
}

Result<std::string> ControllerDaemon::record(const AuditEvent& event) {
  return controller_.ask([&] { return plane().record(event); });
}

Result<> ControllerDaemon::note_image(const std::string& event, const std::string& name, const std::string& detail) {
  BERTH_TRY(record({.event = event, .subject = name, .detail = detail}));
  return {};
}

// Nothing that runs holds on to the controller's copy of an image.
void ControllerDaemon::let_removals_finish() {}

Result<> ControllerDaemon::revoke(const std::string& subject) {
  return controller_.ask([&] { return plane().revoke(subject); });
}

std::vector<ServiceStatus> ControllerDaemon::statuses(const std::string& project) {
  return controller_.ask([&] { return plane().services.statuses(project); });
}

Result<ServiceRecord> ControllerDaemon::find_service(const std::string& project, const std::string& name) {
  return controller_.ask([&]() -> Result<ServiceRecord> {
    const Table<ServiceRecord>& services = plane().state.services;
    return services.at(BERTH_TRY(berth::find_service(services.all(), std::identity{}, project, name)));
  });
}

void ControllerDaemon::await_facts() {
  const auto is_unheard = [this](const auto& entry) {
    const Contact& contact = plane().targets.contact(entry.first);
    const std::optional<Facts>& facts = entry.second.facts;
    if (!contact.answering || !facts) return !contact.tried;
    const bool renumbering = facts->network && !facts->network->given && !facts->network->in_use &&
                             contact.mesh_error.empty() && entry.second.tier != Tier::discovered &&
                             facts->network->subnet != entry.second.subnet;
    return facts->settling || renumbering;
  };
  const auto any_unheard = [&] {
    const auto& targets = plane().state.targets.all();
    return plane().targets.is_learning() || std::any_of(targets.begin(), targets.end(), is_unheard);
  };
  for (const Deadline patience = Deadline::in(5s); controller_.ask(any_unheard) && !patience.passed();)
    std::this_thread::sleep_for(5ms);
}

Result<std::pair<ImageTraits, ImageHandle>> ControllerDaemon::traits_of(const std::string& image,
                                                                        const std::optional<ImageId>& before) {
  auto found = images().find(image);
  if (!found && before) found = images().find(*before);
  const auto [record, handle] = BERTH_TRY(std::move(found));
  return std::pair(
      ImageTraits{{record.name, record.digest}, handle->platform == "/" ? "" : handle->platform, handle->config},
      handle);
}

// Each tag is resolved here, once, and every node then runs that digest.
Result<DeploymentReport> ControllerDaemon::deploy(const Deployment& deployment) {
  BERTH_TRY(validate(deployment));
  ServiceImages resolved;
  std::vector<ImageHandle> held;
  for (const auto& [name, spec] : deployment.spec.services) {
    const auto old = find_service(deployment.project, name);
    const auto image = traits_of(
        spec.image, old && old->current.spec.image == spec.image ? std::optional(old->current.image) : std::nullopt);
    if (image) std::tie(resolved[name], held.emplace_back()) = *image;
    if (!image && (image.error().status != Status::not_found || !deployment.dry_run))
      return about(deployment, name, image.error()).error();
  }
  await_facts();
  return controller_.ask([&] { return plane().services.deploy(deployment, resolved); });
}

Result<Strings> ControllerDaemon::begin_removal(const std::string& project, const std::string& name) {
  return controller_.ask([&] { return plane().services.remove(project, name); });
}

Result<bool> ControllerDaemon::are_removed(const Strings& keys) {
  return controller_.ask([&] { return plane().services.are_removed(keys); });
}

Result<> ControllerDaemon::command(Command what, const ServiceRecord& service, std::optional<int> replica) {
  return controller_.ask([&]() -> Result<> {
    if (plane().state.services.find(service.key()) == nullptr)
      return fail(Status::not_found, "service ", service.name, " was removed");
    return plane().services.command(what, service.key(), replica);
  });
}

std::vector<Job> ControllerDaemon::jobs(const std::string& project) {
  std::vector<Job> jobs = controller_.ask([&] {
    std::vector<Job> found;
    for (const auto& [id, job] : plane().state.jobs.all()) {
      if (project.empty() || job.project == project) found.push_back(job);
    }
    return found;
  });
  std::stable_sort(jobs.begin(), jobs.end(), [](const Job& a, const Job& b) { return a.created_ms < b.created_ms; });
  return jobs;
}

Scopes ControllerDaemon::scopes() {
  return controller_.ask([this] { return plane().jobs.scopes(); });
}

Result<> ControllerDaemon::watch_job(const std::string& id, const std::string& project, const Feed& feed) {
  return controller_.ask([&]() -> Result<> {
    plane().jobs.watch(BERTH_TRY(find_job(plane().state.jobs.all(), std::identity{}, id, project)).id, feed);
    return {};
  });
}

Result<> ControllerDaemon::abort_job(const std::string& id, const std::string& project, std::optional<int> signal) {
  return controller_.ask([&]() -> Result<> {
    return plane().jobs.abort(BERTH_TRY(find_job(plane().state.jobs.all(), std::identity{}, id, project)).id, signal);
  });
}

Result<std::pair<Job, Daemon::Attend>> ControllerDaemon::submit(const std::string& project, JobSpec spec, bool attached,
                                                                const Feed& feed) {
  const Result<> room = check_disk(config().data_dir);
  const auto image = BERTH_TRY(traits_of(spec.image, {}));
  await_facts();
  const Job job = BERTH_TRY(controller_.ask([&] {
    auto submitted = plane().jobs.submit(project, spec, image.first, attached, room);
    if (submitted) plane().jobs.watch(submitted->id, feed);
    return submitted;
  }));
  return std::pair(job, Attend([this, feed](Exchange& exchange) { return attend(exchange, *feed); }));
}

}  // namespace berth
