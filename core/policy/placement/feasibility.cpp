// SPDX-License-Identifier: Apache-2.0
// The scheduler's hard constraints.
#include "core/policy/placement/scheduler.hpp"
#include "core/policy/placement/trust_rules.hpp"
#include "support/text.hpp"

namespace berth::policy {
namespace {

class Examination {
 public:
  Examination(const Candidate& candidate, const ScheduleRequest& request)
      : candidate_(candidate), request_(request), verdict_{candidate.id} {}

  Assessment run(const TrustConfig& trust) {
    check_standing();
    if (candidate_.info != nullptr) {
      check_place(*candidate_.info);
      check_backend(*candidate_.info, trust);
    }
    const size_t others = verdict_.reasons.size();
    if (candidate_.info != nullptr) check_crowding(*candidate_.info);
    verdict_.crowded = others == 0 && !verdict_.reasons.empty() && !verdict_.lasting;
    return std::move(verdict_);
  }

 private:
  void for_now(std::string reason) { verdict_.reasons.push_back(std::move(reason)); }
  void for_good(std::string reason) {
    for_now(std::move(reason));
    verdict_.lasting = true;
  }

  void check_standing() {
    if (!request_.revocation.empty()) for_good(request_.revocation);
    if (!candidate_.silence.empty()) for_now(candidate_.silence);
    if (candidate_.silence.empty() && (candidate_.info == nullptr || !candidate_.fresh))
      for_now("the node's report on itself is stale");
    if (candidate_.info != nullptr && candidate_.info->starting) for_now("the node is starting");
    // Work that cannot move still has to be updated where it is.
    if (candidate_.draining && request_.constraints.node.empty() && request_.homes.empty())
      for_now("the node is drained");
    if (!candidate_.blocker.empty()) for_now(candidate_.blocker);
    if (!request_.homes.empty() && !contains(request_.homes, candidate_.id))
      for_good("the work's volumes are on " + join(request_.homes));
    if (request_.has_bind && request_.constraints.node.empty())
      for_good("a bind mount is one node's, so name that with x-berth.node or --node");
  }

  void check_place(const NodeInfo& info) {
    // Only a ready backend has attributes.
    const Strings asked = backends_named_in(request_.constraints);
    if (std::ranges::find_first_of(asked, info.away) != asked.end()) {
      for_now(cat("backend ", join(info.away), " is away"));
    } else if (auto reason = unmet_constraint(request_.constraints, info, info.backends)) {
      info.starting && !asked.empty() ? for_now(*std::move(reason)) : for_good(*std::move(reason));
    }
    for (const LocalService& own : info.services) {
      if (own.project == request_.project && own.name == request_.name)
        for_now("the node has a service of that name of its own");
    }
    if (const auto room = check_room(request_.resources, info.capacity); !room) for_good(room.error().message);
  }

  void check_backend(const NodeInfo& info, const TrustConfig& trust) {
    if (const std::string& preferred = request_.requirements.preferred_backend;
        request_.requirements.backend.empty() && contains(info.away, preferred))
      return for_now(cat("backend ", preferred, " is away"));
    const auto chosen = info.backends.empty()
                            ? invalid("the node offers no ready backend")
                            : choose_backend(info.backends, info.default_backend, request_.requirements);
    if (!chosen || !*chosen) {
      const std::string reason = chosen ? "the backend is not ready" : chosen.error().message;
      // Only a ready backend says what it can do, so one that is away or starting may yet fit.
      const bool awaited = request_.requirements.backend.empty() ? !info.away.empty()
                                                                 : contains(info.away, request_.requirements.backend);
      if (awaited) return for_now(cat("backend ", join(info.away), " is away"));
      return info.starting ? for_now(reason) : for_good(reason);
    }
    verdict_.backend = **chosen;
    const BackendStatus& backend =
        *std::ranges::find_if(info.backends, [this](const BackendStatus& it) { return it.name == verdict_.backend; });
    owns_ports_ = !contains(backend.features, "network");
    const Action action{request_.kind, request_.project, candidate_.tier, backend.isolation.value_or(Isolation::none),
                        request_.signers};
    if (const auto permitted = check_trust_rules(trust, action); !permitted) for_good(permitted.error().message);
  }

  void check_crowding(const NodeInfo& info) {
    if (check_room(request_.resources, info.capacity)) {
      const auto room = check_room(request_.resources, info.capacity - info.local_use - candidate_.placed);
      if (!room) for_now(room.error().message);
    }
    if (request_.max_per_node > 0 && candidate_.copies >= request_.max_per_node)
      for_now("the node has its share of the replicas");
    for (const ServicePort& port : request_.ports) {
      if (!port.is_fixed()) continue;
      // On berth's network the replicas on a node share a port.
      const bool own = candidate_.copies > 0 && (request_.host_network || owns_ports_);
      if (own || clashes(port, info.ports) || clashes(port, candidate_.ports))
        for_now(cat("port ", port.name(), " is already published"));
    }
  }

  const Candidate& candidate_;
  const ScheduleRequest& request_;
  Assessment verdict_;
  bool owns_ports_ = false;
};

}  // namespace

// It must cover every test of `check_crowding` that a new copy can change.
int64_t sure_room_on(const Candidate& candidate, const ScheduleRequest& request) {
  if (std::ranges::any_of(request.ports, &ServicePort::is_fixed)) return 1;
  const Resources free = candidate.info->capacity - candidate.info->local_use - candidate.placed;
  int64_t room = request.max_per_node > 0 ? request.max_per_node - candidate.copies : INT64_MAX;
  if (request.resources.memory_bytes > 0) room = std::min(room, free.memory_bytes / request.resources.memory_bytes);
  if (request.resources.cpu_millis > 0) room = std::min(room, free.cpu_millis / request.resources.cpu_millis);
  return room;
}

Assessment examine_candidate(const Candidate& candidate, const ScheduleRequest& request, const TrustConfig& trust) {
  return Examination(candidate, request).run(trust);
}

}  // namespace berth::policy
