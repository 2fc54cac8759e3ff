#include "core/cluster/node_runtime.hpp"

#include "core/cluster/orders.hpp"
#include "core/node/service_trial.hpp"
#include "core/store/disk.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

/// Twice the longest that a controller leaves between two answers.
constexpr int64_t facts_lifetime_ms = 30'000;
constexpr auto time_to_attach = 30s;

ServiceSpec spec_of(const Assignment& assignment) { return {assignment.version.spec, assignment.policy}; }

LocalService describe_own(const Service& service) {
  const ServiceRecord& record = service.record;
  return {record.project,
          record.name,
          record.policy.replicas,
          fingerprint_of(record.current),
          record.current.backend,
          record.current.image.digest,
          demand_of(record.current.spec),
          record.stopped,
          std::any_of(service.replicas.begin(), service.replicas.end(), std::mem_fn(&Replica::has_volumes))};
}

}  // namespace

Result<> NodeRuntime::recover() {
  const auto assignments = BERTH_TRY(node_.parts().store.load<Assignment>());
  for (const Assignment& assignment : assignments) {
    if (assignment.is_job()) jobs_[assignment.decision] = assignment;
  }
  return volumes_.recover();
}

bool NodeRuntime::offers(const std::string& backend) const {
  const auto& advertised = node_.config().cluster.advertise;
  return !advertised || contains(*advertised, backend);
}

Facts NodeRuntime::facts() {
  Facts facts{node_.name(), facts_lifetime_ms, BERTH_VERSION, node_platform(), node_.services().capacity()};
  if (node_.config().compute) facts.default_backend = node_.config().compute->default_backend;
  for (const BackendStatus& backend : node_.registry().statuses()) {
    if (!offers(backend.name)) continue;
    facts.settling = facts.settling || backend.state == BackendState::probing;
    if (backend.state == BackendState::ready) facts.backends.push_back(backend);
    if (backend.state == BackendState::unavailable && node_.has_been_ready(backend.name))
      facts.away.push_back(backend.name);
  }
  for (const ImageRecord& image : node_.images().list()) facts.images.push_back(image.digest);
  facts.network = node_.wiring().facts();
  auto volumes = volumes_.names();
  facts.settling = facts.settling || !volumes;
  if (volumes) facts.volumes = *std::move(volumes);

  std::set<std::string> placed;
  for (const auto& [decision, assignment] : jobs_) placed.insert(node_.jobs().find(decision, {}).value_or({}).instance);
  for (const auto& [key, service] : node_.services().all()) {
    if (service.placed()) {
      for (const Replica& replica : service.replicas) placed.insert(replica.instance);
    } else {
      facts.services.push_back(describe_own(service));
      facts.ports.insert(facts.ports.end(), service.record.published.begin(), service.record.published.end());
    }
  }
  for (const InstanceRecord* instance : node_.instances().unended()) {
    if (!placed.contains(instance->id)) facts.local_use = facts.local_use + instance->demand;
  }
  return facts;
}

std::vector<AssignmentReport> NodeRuntime::inventory() {
  std::vector<AssignmentReport> reports;
  for (const auto& [key, service] : node_.services().all()) {
    for (AssignmentReport& report : reports_of(service, node_.id(), now_ms(), node_.wiring().refused_by_node()))
      reports.push_back(std::move(report));
  }
  for (const auto& [decision, assignment] : jobs_) {
    const auto job = node_.jobs().find(decision, {});
    if (!job || (job->ended() && assignment.want == Want::unload)) continue;
    reports.push_back({.decision = decision,
                       .generation = assignment.generation,
                       .demand = {assignment.version.spec.memory_bytes},
                       .over = job->ended() && !job->holds_slot,
                       .job = *job});
  }
  return reports;
}

Result<> NodeRuntime::check(const PlaceRequest& request) {
  const Assignment& assignment = request.assignment;
  if (assignment.is_job() ? !request.job : assignment.workload_kind != service_kind)
    return fail(Status::unsupported, "this node runs no workload of kind ", quote(assignment.workload_kind));
  if (!is_project_name(assignment.project) || assignment.replica < 1)
    return invalid("its project or replica is malformed");
  if (!offers(assignment.version.backend))
    return invalid("this node does not offer backend ", quote(assignment.version.backend));
  for (const std::string& feature : request.features) {
    if (!is_known_to_node(feature)) return invalid("this node is too old to know the feature ", quote(feature));
  }
  if (!request.job) BERTH_TRY(check_disk(node_.config().data_dir));  // A job is checked as it is admitted.
  BERTH_TRY(request.job ? validate(*request.job) : validate(assignment.name, spec_of(assignment)));
  return node_.parts().trust.add_signatures(assignment.version.image.digest, request.signatures);
}

Result<> NodeRuntime::permit(const Assignment& assignment) {
  const LoadedBackend* backend = node_.registry().find(assignment.version.backend);
  if (backend == nullptr) return fail(Status::unavailable, "backend ", assignment.version.backend, " is not loaded");
  return node_.parts().trust.permit(
      {assignment.workload_kind, assignment.project, assignment.tier, backend->manifest.isolation},
      assignment.version.image.digest);
}

void NodeRuntime::begin(PlaceRequest request, Done done) {
  auto begun = check(request);
  if (begun && !request.job) return begin_service(std::move(request.assignment), done);
  if (begun) begun = begin_job(std::move(request), done);
  if (!begun) done(begun.error());
}

void NodeRuntime::begin_service(Assignment assignment, const Done& done) {
  const ServiceMap& services = node_.services().all();
  if (const auto known = services.find(assignment.key()); known != services.end() && known->second.placed()) {
    // Another replica has been through the trial.
    if (const Version& tried = known->second.version(assignment.version.revision);
        tried.revision == assignment.version.revision) {
      assignment.version.own_networking = tried.own_networking;
      return record_beside_others(std::move(assignment), done);
    }
  }
  const std::string version = cat(assignment.key(), ' ', assignment.version.revision);
  if (const auto [trial, first] = awaiting_trial_.try_emplace(version); !first)
    return (void)trial->second.emplace_back(std::move(assignment), done);
  trials_.submit([this, version, assignment = std::move(assignment), done]() mutable {
    const ServiceSpec spec = spec_of(assignment);
    LaunchOrder order = trial_order(assignment.project, assignment.name, spec);
    order.spec.backend = assignment.version.backend;
    order.image = node_.images().find(assignment.version.image);
    order.tier = assignment.tier;
    const auto trial = order.image ? try_service(node_, spec, order) : order.image.error();
    if (trial) assignment.version.own_networking = trial->version.own_networking;
    node_.loop().post([=, this] {
      auto others = std::move(awaiting_trial_.extract(version).mapped());
      const auto recorded = trial ? record(assignment) : trial.error();
      done(recorded);
      for (auto& [other, tell] : others) recorded ? begin_service(std::move(other), tell) : tell(recorded.error());
    });
  });
}

Result<Assignment> NodeRuntime::record(Assignment assignment) {
  BERTH_TRY(permit(assignment));
  BERTH_TRY(node_.services().make_room(assignment));
  BERTH_TRY(node_.parts().store.commit({Change::put(assignment.decision, assignment)}));
  node_.services().follow(assignment);
  return assignment;
}

// It shares its commit with the replicas that come with it. Ports must be chosen and stored in one step, so not with
// those.
void NodeRuntime::record_beside_others(Assignment assignment, const Done& done) {
  if (!assignment.policy.ports.empty()) return done(record(std::move(assignment)));
  if (const auto permitted = permit(assignment); !permitted) return done(permitted.error());
  assignment.published.clear();
  node_.parts().write({Change::put(assignment.decision, assignment)},
                      [this, assignment, done](const Result<>& stored) mutable {
                        if (!stored) return done(stored.error());
                        // The service may have gone meanwhile, and the node have been given one of its own by that
                        // name.
                        if (const auto room = node_.services().make_room(assignment); !room) {
                          (void)node_.parts().store.commit({Change::erase<Assignment>(assignment.decision)});
                          return done(room.error());
                        }
                        node_.services().follow(assignment);
                        done(assignment);
                      });
}

Result<> NodeRuntime::begin_job(PlaceRequest request, const Done& done) {
  Assignment& assignment = request.assignment;
  assignment.version.spec.memory_bytes = request.job->memory_bytes;
  assignment.version.spec.volumes = request.job->volumes;
  const ImageHandle image = BERTH_TRY(node_.images().find(assignment.version.image)).second;
  JobOrder order{assignment.project, *request.job, {}, {}, assignment};
  const auto streams = std::make_shared<ClientStreams>();
  if (request.attach)
    std::tie(*streams, order.streams) =
        BERTH_TRY(ClientStreams::open(order.spec.open_stdin, order.spec.tty.has_value()));
  node_.jobs().submit(std::move(order), [this, assignment, streams, image, done](const Result<AcceptedJob>& accepted) {
    if (!accepted) return done(accepted.error());
    jobs_[assignment.decision] = assignment;
    if (accepted->attached) {
      kept_streams_[assignment.decision].streams = streams;
      expire_streams(assignment.decision);
    }
    done(assignment);
  });
  return {};
}

// A job whose output nobody reads would wait for ever once the pipe is full.
void NodeRuntime::expire_streams(const std::string& job) {
  const auto is_queued = [this, job] {
    return node_.jobs().find(job, {}).value_or({.outcome = Outcome::unknown}).outcome == Outcome::queued;
  };
  kept_streams_.at(job).expiry = node_.loop().after(
      time_to_attach, [=, this] { is_queued() ? expire_streams(job) : (void)kept_streams_.erase(job); });
}

std::shared_ptr<ClientStreams> NodeRuntime::take_streams(const std::string& job) {
  const auto kept = kept_streams_.extract(job);
  return kept ? kept.mapped().streams : nullptr;
}

Result<std::vector<Assignment>> NodeRuntime::adopt(AdoptRequest request) {
  for (const Assignment& assignment : request.assignments) {
    if (assignment.key() != request.assignments.front().key() || assignment.is_job())
      return invalid("it is not one service");
    BERTH_TRY(permit(assignment));
  }
  BERTH_TRY(node_.services().hand_over(request.assignments, request.fingerprint));
  return std::move(request.assignments);
}

Result<> NodeRuntime::vet(Assignment& changed) {
  if (changed.is_job()) return invalid("a job runs only once");
  BERTH_TRY(validate(changed.name, spec_of(changed)));
  return node_.services().make_room(changed);
}

void NodeRuntime::follow(const Assignment& changed) {
  if (!changed.is_job()) return node_.services().follow(changed);
  jobs_[changed.decision] = changed;
  if (node_.jobs().find(changed.decision, {})) (void)node_.jobs().abort(changed.decision, changed.signal);
}

void NodeRuntime::drop(const Assignment& unloaded) {
  Strings volumes = named_volumes(unloaded.project, unloaded.version.spec);
  if (unloaded.version.own_volumes) volumes.push_back(cat(unloaded.key(), '@', unloaded.replica, '@'));
  volumes_.suspect(unloaded.version.backend, volumes);
  if (!unloaded.is_job()) return node_.services().drop(unloaded);
  jobs_.erase(unloaded.decision);
  node_.jobs().release(unloaded.decision);
}

Result<> NodeRuntime::revoke(const Strings& subjects) {
  BERTH_TRY(node_.parts().trust.revoke(subjects));
  node_.take_down_revoked();
  return {};
}

}  // namespace berth
