#include "core/cluster/mesh.hpp"

#include "core/cluster/subnets.hpp"
#include "core/log/log.hpp"
#include "core/node/service_view.hpp"
#include "core/trust/digest.hpp"

namespace berth {
namespace {

constexpr int64_t retry_ms = 1000;
constexpr int64_t wait_for_others_ms = 500;

bool has_network(const Target& target) { return target.facts && target.facts->network; }

bool is_in_mesh(const Target& target) {
  return has_network(target) && target.tier != Tier::discovered && target.facts->network->subnet == target.subnet &&
         check_public_key(target.facts->network->key);
}

/// Where the controller reached it, unless that means nothing to the others.
std::string endpoint_of(const Target& target) {
  const Endpoint listen = Endpoint::parse(target.facts->network->listen).value_or({});
  for (const Address address : {Address::parse(target.host).value_or({}), listen.address}) {
    if (address.value != 0 && address.value >> 24 != 127 && listen.port != 0)
      return Endpoint{address, listen.port}.text();
  }
  return {};
}

/// Who is on which network, across the cluster.
class Survey {
 public:
  Survey(const ClusterState& state, const Targets& targets) : state_(state) {
    for (const auto& [id, target] : state.targets.all())
      takers_ += has_network(target) && target.tier != Tier::discovered ? 1 : 0;
    for (const auto& [key, record] : state.services.all()) {
      auto& networks = memberships_[key] = networks_of(record.project, record.current.spec);
      if (record.previous) networks.merge(networks_of(record.project, record.previous->spec));
      for (const auto& [network, membership] : networks) networks_[network].services[key] = {&record, membership};
    }
    for (const auto& [decision, placement] : state.placements.all()) {
      if (placement.is_job() || !memberships_.contains(placement.key()) ||
          !is_in_mesh(state.targets.at(placement.node)))
        continue;
      const Contact& contact = targets.contact(placement.node);
      add(placement, contact.answering || !contact.tried);
    }
  }

  [[nodiscard]] MeshView view_for(const Target& target) const {
    MeshView view{target.tier != Tier::discovered ? target.subnet : "", is_in_mesh(target) && takers_ > 1};
    if (!view.meshed) return view;
    view.hidden = endpoint_of(target).empty();
    std::map<std::string, Strings> shared;
    for (const std::string& name : nodes_.contains(target.id) ? nodes_.at(target.id) : std::set<std::string>()) {
      const Network& network = networks_.at(name);
      for (const std::string& node : network.nodes) shared[node].push_back(name);
      for (const auto& [key, service] : network.services)
        show(view, name, service, target.id, network.nodes.size() > 1);
    }
    shared.erase(target.id);
    for (auto& [id, networks] : shared) {
      const Target& peer = state_.targets.at(id);
      view.peers.push_back({peer.facts->network->key, endpoint_of(peer), peer.subnet, std::move(networks)});
    }
    return view;
  }

 private:
  struct Presence : Resident {
    std::string node;
    bool resident = false;
    bool diverted = false;
    bool heard = false;
  };
  struct Named {
    const ServiceRecord* record = nullptr;
    Membership membership;
    std::vector<Presence> replicas;
  };
  struct Network {
    std::set<std::string> nodes;
    std::map<std::string, Named> services;
  };

  void add(const Placement& placement, bool heard) {
    const ServiceRecord& record = state_.services.at(placement.key());
    const bool is_previous = record.previous && record.previous->revision == placement.revision;
    const auto presence = presence_of(placement, heard);
    for (const auto& [name, membership] :
         networks_of(record.project, (is_previous ? *record.previous : record.current).spec)) {
      nodes_[placement.node].insert(name);
      networks_[name].nodes.insert(placement.node);
      if (presence) networks_[name].services[record.key()].replicas.push_back(*presence);
    }
  }

  [[nodiscard]] std::optional<Presence> presence_of(const Placement& placement, bool heard) const {
    if (!placement.report || !placement.report->row) return std::nullopt;
    const AssignmentReport& report = *placement.report;
    const ReplicaStatus& row = *report.row;
    // A node speaks only for its own addresses.
    const auto address = Address::parse(row.ip.empty() ? report.address : row.ip);
    if (!address || !Subnet::parse(state_.targets.at(placement.node).subnet)->contains(*address)) return std::nullopt;
    const bool runs = placement.want == Want::run && report.round >= placement.round;
    const bool serving = runs && report.serving;
    return Presence{
        {placement.replica, address->text(), row.container, report.hostname, serving && !report.warming, serving},
        placement.node,
        runs && !row.ip.empty() && row.state != ReplicaState::stopping,
        !runs || report.diverted,
        heard};
  }

  // It may be only the controller that cannot reach a silent node, so its replicas are named while no other serves.
  static void show(MeshView& view, const std::string& network, const Named& service, const std::string& viewer,
                   bool shared) {
    std::set<int> ready_slots;
    for (const Presence& replica : service.replicas) {
      if (replica.ready && replica.heard) ready_slots.insert(replica.replica);
    }
    std::vector<Resident> residents;
    for (const Presence& replica : service.replicas) {
      if (replica.node == viewer && shared) view.claimed.push_back(replica.address);
      if (replica.node == viewer) continue;
      view.members[network].push_back(replica.address);
      const bool passed_over = !replica.heard && !ready_slots.empty();
      if (replica.diverted || passed_over) view.diverted.push_back(replica.address);
      if (replica.resident && !passed_over) residents.push_back(static_cast<const Resident&>(replica));
    }
    view.names.push_back(name_entry(*service.record, network, service.membership, residents, ready_slots));
  }

  const ClusterState& state_;
  int takers_ = 0;
  std::map<std::string, std::map<std::string, Membership>> memberships_;  ///< By service.
  std::map<std::string, Network> networks_;
  std::map<std::string, std::set<std::string>> nodes_;  ///< Each one's networks.
};

}  // namespace

void Mesh::allot() {
  for (const auto& [id, subnet] : allot_subnets(state_.targets.all(), state_.env.pool, state_.retired_subnets.all())) {
    state_.targets.edit(id).subnet = subnet;
    state_.chain({.event = "node.subnet", .node = id, .detail = subnet.empty() ? "none" : subnet});
  }
  for (const auto& [id, target] : state_.targets.all()) {
    const bool refused = has_network(target) && target.facts->network->given && target.subnet.empty();
    const std::string problem = refused ? targets_.network_problem(target) : "";
    if (problem.empty() || chained_[id] == problem) continue;
    state_.chain({.event = "refused", .node = id, .detail = problem});
    state_.then([this, node = id, problem] { log::error("node ", node, " is refused: ", chained_[node] = problem); });
  }
}

void Mesh::pump(bool changed) {
  if (!changed && !unfinished_) return;
  unfinished_ = false;
  std::erase_if(briefings_, [this](const auto& entry) { return state_.targets.find(entry.first) == nullptr; });
  const Survey survey(state_, targets_);
  for (const auto& [id, target] : state_.targets.all()) {
    if (!has_network(target) || !targets_.contact(id).answering) continue;
    const Briefing& briefing = briefings_[id];
    if (briefing.not_before_ms > state_.steady_ms()) unfinished_ = true;
    if (!briefing.busy && briefing.not_before_ms <= state_.steady_ms()) tell(target, survey.view_for(target));
  }
}

void Mesh::tell(const Target& target, const MeshView& view) {
  Briefing& briefing = briefings_[target.id];
  Json body = to_json(view);
  // One that has yet to move is told again when its instances have gone.
  const NetworkFacts& network = *target.facts->network;
  const std::string stamp = digest_of(body.text() + (network.subnet == target.subnet ? "" : to_json(network).text()));
  const int lapses = targets_.contact(target.id).lapses;
  const int64_t through = state_.head().index;
  if (stamp == briefing.stamp && lapses == briefing.lapses) {
    briefing.through = through;
    return;
  }
  briefing.busy = true;
  targets_.call(target.id, {methods::network, state_.env.new_id(), std::move(body)}, targets_.call_time_ms(),
                [=, this, id = target.id](const Answer& answer) {
                  if (state_.targets.find(id) == nullptr) return;
                  state_.wake();
                  briefings_[id] = answer.body
                                       ? Briefing{stamp, lapses, through}
                                       : Briefing{.through = answer.refused() ? through : briefings_[id].through,
                                                  .not_before_ms = state_.steady_ms() + retry_ms};
                  const std::string error = answer.refused() ? answer.body.error().message : "";
                  if (!error.empty() && error != targets_.contact(id).mesh_error) log::error("node ", id, ": ", error);
                  if (answer.reach == Answer::Reach::answered) targets_.set_mesh_error(id, error);
                });
}

bool Mesh::has_announced(const Placement& placement) const {
  if (placement.is_job() || !has_network(state_.targets.at(placement.node))) return true;
  if (!briefings_.contains(placement.node) || briefings_.at(placement.node).through < placement.sequence) return false;
  const auto lags = [&](const auto& entry) { return entry.second.busy && entry.second.through < placement.sequence; };
  return std::abs(state_.env.clock.wall_ms() - placement.decided_ms) > wait_for_others_ms ||
         std::none_of(briefings_.begin(), briefings_.end(), lags);
}

}  // namespace berth
