// SPDX-License-Identifier: Apache-2.0
#include "core/node/agent/node_runner.hpp"

#include "core/model/syntax/names.hpp"
#include "core/model/syntax/platform.hpp"
#include "core/node/services/assignments.hpp"
#include "core/node/trial.hpp"
#include "core/policy/services/apply.hpp"
#include "core/store/disk.hpp"

namespace berth::node {
namespace {

using namespace std::chrono_literals;

/// Twice the longest that a controller leaves between two answers.
constexpr int64_t info_lifetime_ms = 30'000;
constexpr auto time_to_attach = 30s;

ServiceSpec spec_of(const Assignment& assignment) { return {assignment.version.spec, assignment.policy}; }

LocalService describe_own(const policy::Service& service) {
  const ServiceRecord& record = service.record;
  return {record.project,
          record.name,
          record.policy.replicas,
          policy::fingerprint_of(record.current),
          record.current.backend,
          record.current.image.digest,
          resources_of(record.current.spec),
          record.stopped,
          service.any_replica(&policy::Replica::has_volumes)};
}

}  // namespace

Result<> NodeRunner::recover() {
  const auto assignments = BERTH_TRY(node_.parts().store.load<Assignment>());
  for (const Assignment& assignment : assignments) {
    if (assignment.is_job()) jobs_[assignment.decision] = assignment;
  }
  return volumes_.recover();
}

bool NodeRunner::offers(const std::string& backend) const {
  const auto& advertised = node_.config().cluster.advertise;
  return !advertised || contains(*advertised, backend);
}

NodeInfo NodeRunner::info() {
  NodeInfo info{node_.name(), info_lifetime_ms, BERTH_VERSION, node_platform(), node_.services().capacity()};
  if (node_.config().compute) info.default_backend = node_.config().compute->default_backend;
  for (const BackendStatus& backend : node_.registry().statuses()) {
    if (!offers(backend.name)) continue;
    info.starting = info.starting || backend.state == BackendState::probing;
    if (backend.state == BackendState::ready) info.backends.push_back(backend);
    if (backend.state == BackendState::unavailable && node_.has_been_ready(backend.name))
      info.away.push_back(backend.name);
  }
  for (const images::ImageRecord& image : node_.images().list()) info.images.push_back(image.digest);
  info.network = node_.network_sync().info();
  info.strays = node_.parts().strays.list();
  auto volumes = volumes_.names();
  info.starting = info.starting || !volumes;
  if (volumes) info.volumes = *std::move(volumes);

  std::set<std::string> placed;
  for (const auto& [decision, assignment] : jobs_)
    placed.insert(node_.jobs().table.find(decision, {}).value_or({}).instance);
  for (const auto& [key, service] : node_.services().all()) {
    if (service.placed()) {
      for (const policy::Replica& replica : service.replicas) placed.insert(replica.instance);
    } else {
      if (!service.record.standalone) info.services.push_back(describe_own(service));
      info.ports.insert(info.ports.end(), service.record.published.begin(), service.record.published.end());
    }
  }
  for (const InstanceRecord* instance : node_.instances().unended()) {
    if (!placed.contains(instance->id)) info.local_use = info.local_use + instance->resources;
  }
  return info;
}

std::vector<AssignmentReport> NodeRunner::inventory() {
  const policy::NodeView view = node_.services().view();
  std::vector<AssignmentReport> reports;
  for (const auto& [key, service] : node_.services().all()) {
    for (AssignmentReport& report : policy::reports_of(service, view)) reports.push_back(std::move(report));
  }
  for (const auto& [decision, assignment] : jobs_) {
    const auto job = node_.jobs().table.find(decision, {});
    if (!job || (job->ended() && assignment.desired == DesiredState::unload)) continue;
    reports.push_back({.decision = decision,
                       .generation = assignment.generation,
                       .resources = {assignment.version.spec.memory_bytes},
                       .over = job->ended() && !job->holds_slot,
                       .job = *job});
  }
  return reports;
}

Result<> NodeRunner::check(const rpc::PlaceRequest& request) {
  const Assignment& assignment = request.assignment;
  if (assignment.is_job() ? !request.job : assignment.workload_kind != service_kind)
    return fail(Status::unsupported, "this node runs no workload of kind ", quote(assignment.workload_kind));
  if (!is_project_name(assignment.project) || assignment.replica < 1)
    return invalid("the assignment's project or replica is malformed");
  if (!offers(assignment.version.backend))
    return invalid("this node does not offer backend ", quote(assignment.version.backend));
  for (const std::string& feature : request.features) {
    if (!is_known_to_node(feature)) return invalid("this node is too old to know the feature ", quote(feature));
  }
  if (!request.job) BERTH_TRY(store::check_disk(node_.config().data_dir));  // A job is checked as it is admitted.
  BERTH_TRY(request.job ? validate(*request.job) : validate(assignment.name, spec_of(assignment)));
  return node_.parts().trust.add_signatures(assignment.version.image.digest, request.signatures);
}

Result<> NodeRunner::permit(const Assignment& assignment) {
  const backends::LoadedBackend* backend = node_.registry().find(assignment.version.backend);
  if (backend == nullptr) return fail(Status::unavailable, "backend ", assignment.version.backend, " is not loaded");
  return node_.parts().trust.permit(
      {assignment.workload_kind, assignment.project, assignment.tier, backend->manifest.isolation},
      assignment.version.image.digest);
}

void NodeRunner::begin(rpc::PlaceRequest request, Done done) {
  auto begun = check(request);
  if (begun && !request.job) return begin_service(std::move(request.assignment), done);
  if (begun) begun = begin_job(std::move(request), done);
  if (!begun) done(begun.error());
}

void NodeRunner::begin_service(Assignment assignment, const Done& done) {
  const policy::ServiceMap& services = node_.services().all();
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
    LaunchRequest order = trial_request(assignment.project, assignment.name, spec);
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

Result<Assignment> NodeRunner::record(Assignment assignment) {
  BERTH_TRY(permit(assignment));
  BERTH_TRY(choose_ports(node_.services().all(), node_.network_sync(), assignment));
  BERTH_TRY(node_.parts().store.commit({store::Change::put(assignment.decision, assignment)}));
  follow_assignment(node_.services().table(), assignment);
  return assignment;
}

// It shares its commit with the replicas that come with it. Ports must be chosen and stored in one step, so not with
// those.
void NodeRunner::record_beside_others(Assignment assignment, const Done& done) {
  if (!assignment.policy.ports.empty()) return done(record(std::move(assignment)));
  if (const auto permitted = permit(assignment); !permitted) return done(permitted.error());
  assignment.published.clear();
  node_.parts().write(
      {store::Change::put(assignment.decision, assignment)}, [this, assignment, done](const Result<>& stored) mutable {
        if (!stored) return done(stored.error());
        // The service may have gone meanwhile, and the node have been given one of its own by that
        // name.
        if (const auto room = choose_ports(node_.services().all(), node_.network_sync(), assignment); !room) {
          (void)node_.parts().store.commit({store::Change::erase<Assignment>(assignment.decision)});
          return done(room.error());
        }
        follow_assignment(node_.services().table(), assignment);
        done(assignment);
      });
}

Result<> NodeRunner::begin_job(rpc::PlaceRequest request, const Done& done) {
  Assignment& assignment = request.assignment;
  assignment.version.spec.memory_bytes = request.job->memory_bytes;
  assignment.version.spec.volumes = request.job->volumes;
  const images::ImageHandle image = BERTH_TRY(node_.images().find(assignment.version.image)).second;
  JobRequest order{assignment.project, *request.job, {}, {}, assignment};
  const auto streams = std::make_shared<ClientStreams>();
  if (request.attach) std::tie(*streams, order.streams) = BERTH_TRY(ClientStreams::open_for(order.spec));
  node_.jobs().admission.submit(std::move(order),
                                [this, assignment, streams, image, done](const Result<AcceptedJob>& accepted) {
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
void NodeRunner::expire_streams(const std::string& job) {
  const auto is_queued = [this, job] {
    return node_.jobs().table.find(job, {}).value_or({.outcome = Outcome::unknown}).outcome == Outcome::queued;
  };
  kept_streams_.at(job).expiry = node_.loop().after(
      time_to_attach, [=, this] { is_queued() ? expire_streams(job) : (void)kept_streams_.erase(job); });
}

std::shared_ptr<ClientStreams> NodeRunner::take_streams(const std::string& job) {
  const auto kept = kept_streams_.extract(job);
  return kept ? kept.mapped().streams : nullptr;
}

Result<std::vector<Assignment>> NodeRunner::adopt(rpc::AdoptRequest request) {
  for (const Assignment& assignment : request.assignments) {
    if (assignment.key() != request.assignments.front().key() || assignment.is_job())
      return invalid("the assignments are not of one service");
    BERTH_TRY(permit(assignment));
  }
  BERTH_TRY(hand_over(node_.services().table(), node_.parts().store, request.assignments, request.fingerprint));
  return std::move(request.assignments);
}

Result<> NodeRunner::vet(Assignment& changed) {
  if (changed.is_job()) return invalid("a job runs only once");
  BERTH_TRY(validate(changed.name, spec_of(changed)));
  return choose_ports(node_.services().all(), node_.network_sync(), changed);
}

void NodeRunner::follow(const Assignment& changed) {
  if (!changed.is_job()) return follow_assignment(node_.services().table(), changed);
  jobs_[changed.decision] = changed;
  if (node_.jobs().table.find(changed.decision, {}))
    (void)node_.jobs().runner.stop(changed.decision, Outcome::aborted, changed.signal);
}

void NodeRunner::drop(const Assignment& unloaded) {
  Strings volumes = named_volumes(unloaded.project, unloaded.version.spec);
  if (unloaded.version.own_volumes) volumes.push_back(cat(unloaded.key(), '@', unloaded.replica, '@'));
  volumes_.suspect(unloaded.version.backend, volumes);
  if (!unloaded.is_job()) return drop_assignment(node_.services().table(), unloaded);
  jobs_.erase(unloaded.decision);
  node_.jobs().table.release(unloaded.decision);
}

Result<> NodeRunner::revoke(const Strings& subjects) {
  BERTH_TRY(node_.parts().trust.revoke(subjects));
  node_.take_down_revoked();
  return {};
}

}  // namespace berth::node
