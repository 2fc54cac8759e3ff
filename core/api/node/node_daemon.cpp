#include "core/api/node/node_daemon.hpp"

#include <thread>

#include "core/log/log.hpp"
#include "core/node/deployment.hpp"

namespace berth {

using namespace std::chrono_literals;

Json NodeDaemon::backends() {
  return to_json(node_.ask([this] { return node_.registry().statuses(); }));
}

Json NodeDaemon::nodes() {
  return node_.ask([this] {
    Json self = to_json(node_.name());
    Demand use;
    for (const InstanceRecord* instance : node_.instances().unended()) use = use + instance->demand;
    self.put("address", config().listen ? config().listen->text() : "");
    self.put("key", identity().key());
    self.put("tier", name_of(Tier::trusted));
    self.put("alive", true);
    self.put("platform", node_platform());
    self.put("version", BERTH_VERSION);
    self.put("capacity", to_json(node_.services().capacity()));
    self.put("use", to_json(use));
    Json& ready = self.put("backends", Json::array());
    for (const BackendStatus& backend : node_.registry().statuses()) {
      if (backend.state == BackendState::ready) ready.append(backend.name);
    }
    Json rows = Json::array();
    rows.append(std::move(self));
    return rows;
  });
}

Result<ImageId> NodeDaemon::pull_in_backend(const PullRequest& request) {
  // An image in the node's store would run in place of the backend's.
  const bool wanted = request.use && !images().find(request.name);
  const auto backend = !wanted ? "" : node_.await<std::string>([&](const auto& done) {
    node_.registry().choose({request.use->backend, request.use->isolation}, [this,
                                                                             done](Result<LoadedBackend*> chosen) {
      const bool own = chosen && contains(node_.registry().status_of(**chosen).operations, operations::prepare.name);
      done(own ? (*chosen)->manifest.name : "");
    });
  });
  if (backend.empty()) return fail(Status::unsupported, "no backend pulls it");
  const ImageName name = BERTH_TRY(ImageName::parse(request.name));
  PrepareRequest prepare{.name = name.full(), .pull = true};
  if (const auto found = request.credentials.find(registry_key(name.registry)); found != request.credentials.end())
    prepare.credentials = found->second;
  const PrepareReply reply =
      BERTH_TRY(node_.call_backend(backend, operations::prepare, " " + name.full(), prepare, prepare_time)
                    .within("cannot pull ", name.familiar()));
  log::info("backend ", backend, " pulled ", name.full(), " as ", reply.digest);
  return ImageId{name.full(), reply.digest};
}

Result<> NodeDaemon::note_image(const std::string& /*event*/, const std::string& /*name*/,
                                const std::string& /*detail*/) {
  node_.loop().post([this] { member_.agent().changed(); });
  return {};
}

void NodeDaemon::let_removals_finish() {
  const Deadline patience = Deadline::in(2s);
  while (node_.ask([this] { return node_.removals(); }) > 0 && !patience.passed()) std::this_thread::sleep_for(2ms);
}

Result<> NodeDaemon::revoke(const std::string& subject) {
  return node_.ask([&] { return member_.runtime().revoke({subject}); });
}

std::vector<ServiceStatus> NodeDaemon::statuses(const std::string& project) {
  return node_.ask([&] { return node_.services().statuses(project); });
}

Result<ServiceRecord> NodeDaemon::find_service(const std::string& project, const std::string& name) {
  return node_.ask([&]() -> Result<ServiceRecord> { return BERTH_TRY(node_.services().find(project, name))->record; });
}

Result<DeploymentReport> NodeDaemon::deploy(const Deployment& deployment) { return berth::deploy(node_, deployment); }

Result<Strings> NodeDaemon::begin_removal(const std::string& project, const std::string& name) {
  // With no controller left to ask, placed work would otherwise run for ever.
  const bool has_left = !member_.has_controllers();
  return node_.ask([&]() -> Result<Strings> {
    Strings keys;
    std::vector<ServiceRecord> records;
    for (const auto& [key, service] : node_.services().all()) {
      if (service.record.project != project || (!name.empty() && service.record.name != name)) continue;
      keys.push_back(key);
      if (!service.placed() || !has_left) records.emplace_back(service.record).removing = true;
    }
    BERTH_TRY(node_.services().put(records));
    if (has_left) BERTH_TRY(member_.agent().abandon(project, name));
    return keys;
  });
}

Result<bool> NodeDaemon::are_removed(const Strings& keys) {
  return node_.ask([&] {
    const ServiceMap& all = node_.services().all();
    return std::none_of(keys.begin(), keys.end(),
                        [&all](const auto& key) { return all.contains(key) && all.at(key).record.removing; });
  });
}

Result<> NodeDaemon::command(Command what, const ServiceRecord& service, std::optional<int> replica) {
  return node_.ask([&]() -> Result<> {
    BERTH_TRY(node_.services().find(service.project, service.name));
    return node_.services().command(what, service.key(), replica);
  });
}

std::vector<Job> NodeDaemon::jobs(const std::string& project) {
  return node_.ask([&] { return node_.jobs().list(project); });
}

Scopes NodeDaemon::scopes() {
  return node_.ask([this] { return node_.jobs().scopes(); });
}

Result<> NodeDaemon::watch_job(const std::string& id, const std::string& project, const Feed& feed) {
  return node_.ask([&]() -> Result<> {
    node_.jobs().watch(BERTH_TRY(node_.jobs().find(id, project)).id, feed);
    return {};
  });
}

Result<> NodeDaemon::abort_job(const std::string& id, const std::string& project, std::optional<int> signal) {
  const bool obeys = member_.has_controllers();
  return node_.ask([&]() -> Result<> {
    const Job job = BERTH_TRY(node_.jobs().find(id, project));
    if (obeys && !job.ended() && member_.runtime().has_job(job.id))
      return fail(Status::conflict, "job ", job.id, " was placed here by a controller; abort it there");
    return node_.jobs().abort(job.id, signal);
  });
}

Result<std::pair<Job, Daemon::Attend>> NodeDaemon::submit(const std::string& project, JobSpec spec, bool attached,
                                                          const Feed& feed) {
  JobOrder order{project, std::move(spec), {}, feed};
  auto streams = std::make_shared<ClientStreams>();
  if (attached)
    std::tie(*streams, order.streams) =
        BERTH_TRY(ClientStreams::open(order.spec.open_stdin, order.spec.tty.has_value()));
  const AcceptedJob accepted = BERTH_TRY(node_.await<Result<AcceptedJob>>(
      [&](auto done) { node_.jobs().submit(std::exchange(order, {}), std::move(done)); }));
  if (!accepted.attached) streams.reset();
  return std::pair(accepted.job, Attend([this, streams, feed](Exchange& exchange) {
                     return attend(exchange, streams.get(), *feed);
                   }));
}

}  // namespace berth
