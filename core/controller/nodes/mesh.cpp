// SPDX-License-Identifier: Apache-2.0
#include "core/controller/nodes/mesh.hpp"

#include "core/base/digest.hpp"
#include "core/base/log.hpp"
#include "core/network/topology.hpp"
#include "core/policy/placement/subnets.hpp"

namespace berth::controller {
namespace {

constexpr int64_t resend_after_ms = 1000;
constexpr int64_t wait_for_others_ms = 500;

bool has_network(const NodeRecord& node) { return node.info && node.info->network; }

bool is_in_mesh(const NodeRecord& node) {
  return has_network(node) && node.tier != Tier::discovered && node.info->network->subnet == node.subnet &&
         check_public_key(node.info->network->key);
}

/// Where the controller reached it, unless that means nothing to the others.
std::string endpoint_of(const NodeRecord& node) {
  const Endpoint listen = Endpoint::parse(node.info->network->listen).value_or({});
  for (const Address address : {Address::parse(node.host).value_or({}), listen.address}) {
    if (!address.is_any() && !address.is_loopback() && listen.port != 0) return Endpoint{address, listen.port}.text();
  }
  return {};
}

/// Who is on which network, across the cluster.
class Survey {
 public:
  Survey(const ClusterState& state, const NodeMonitor& nodes) : state_(state) {
    for (const auto& [id, node] : state.nodes.all())
      takers_ += has_network(node) && node.tier != Tier::discovered ? 1 : 0;
    for (const auto& [key, record] : state.services.all()) {
      auto& networks = memberships_[key] = networks_of(record.project, record.current.spec);
      if (record.previous) networks.merge(networks_of(record.project, record.previous->spec));
      for (const auto& [network, membership] : networks) networks_[network].services[key] = {&record, membership};
    }
    for (const auto& [decision, placement] : state.placements.all()) {
      if (placement.is_job() || !memberships_.contains(placement.key()) || !is_in_mesh(state.nodes.at(placement.node)))
        continue;
      const NodeSession& session = nodes.session(placement.node);
      add(placement, session.answering || !session.tried);
    }
  }

  [[nodiscard]] dns::MeshView view_for(const NodeRecord& node) const {
    dns::MeshView view{node.tier != Tier::discovered ? node.subnet : "", is_in_mesh(node) && takers_ > 1};
    if (!view.meshed) return view;
    view.hidden = endpoint_of(node).empty();
    std::map<std::string, Strings> shared;
    for (const std::string& name : nodes_.contains(node.id) ? nodes_.at(node.id) : std::set<std::string>()) {
      const Network& network = networks_.at(name);
      for (const std::string& node : network.nodes) shared[node].push_back(name);
      for (const auto& [key, service] : network.services) show(view, name, service, node.id, network.nodes.size() > 1);
    }
    shared.erase(node.id);
    for (auto& [id, networks] : shared) {
      const NodeRecord& peer = state_.nodes.at(id);
      view.peers.push_back({peer.info->network->key, endpoint_of(peer), peer.subnet, std::move(networks)});
    }
    return view;
  }

 private:
  struct Presence : network::Resident {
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
    const auto address = Address::parse_ipv4(row.ip.empty() ? report.address : row.ip);
    if (!address || !Subnet::parse(state_.nodes.at(placement.node).subnet)->contains(*address)) return std::nullopt;
    const bool runs = placement.desired == DesiredState::run && report.round >= placement.round;
    const bool serving = runs && report.serving;
    return Presence{
        {placement.replica, address->text(), row.container, report.hostname, serving && !report.warming, serving},
        placement.node,
        runs && !row.ip.empty() && row.state != ReplicaState::stopping,
        !runs || report.diverted,
        heard};
  }

  // It may be only the controller that cannot reach a silent node, so its replicas are named while no other serves.
  static void show(dns::MeshView& view, const std::string& network, const Named& service, const std::string& viewer,
                   bool shared) {
    std::set<int> ready_slots;
    for (const Presence& replica : service.replicas) {
      if (replica.ready && replica.heard) ready_slots.insert(replica.replica);
    }
    std::vector<network::Resident> residents;
    for (const Presence& replica : service.replicas) {
      if (replica.node == viewer && shared) view.claimed.push_back(replica.address);
      if (replica.node == viewer) continue;
      view.members[network].push_back(replica.address);
      const bool passed_over = !replica.heard && !ready_slots.empty();
      if (replica.diverted || passed_over) view.diverted.push_back(replica.address);
      if (replica.resident && !passed_over) residents.push_back(static_cast<const network::Resident&>(replica));
    }
    view.names.push_back(network::name_entry(*service.record, network, service.membership, residents, ready_slots));
  }

  const ClusterState& state_;
  int takers_ = 0;
  std::map<std::string, std::map<std::string, Membership>> memberships_;  ///< By service.
  std::map<std::string, Network> networks_;
  std::map<std::string, std::set<std::string>> nodes_;  ///< Each one's networks.
};

}  // namespace

void Mesh::allot() {
  for (const auto& [id, subnet] :
       policy::allot_subnets(state_.nodes.all(), state_.env.pool, state_.retired_subnets.all())) {
    state_.nodes.edit(id).subnet = subnet;
    state_.audit({.event = "node.subnet", .node = id, .detail = subnet.empty() ? "none" : subnet});
  }
  for (const auto& [id, node] : state_.nodes.all()) {
    const bool refused = has_network(node) && node.info->network->given && node.subnet.empty();
    const std::string problem = refused ? nodes_.network_problem(node) : "";
    if (problem.empty() || audited_[id] == problem) continue;
    state_.audit({.event = "refused", .node = id, .detail = problem});
    state_.then([this, node = id, problem] { log::error("node ", node, " is refused: ", audited_[node] = problem); });
  }
}

void Mesh::pump(bool changed) {
  if (!changed && !unfinished_) return;
  unfinished_ = false;
  std::erase_if(syncs_, [this](const auto& entry) { return state_.nodes.find(entry.first) == nullptr; });
  const Survey survey(state_, nodes_);
  for (const auto& [id, node] : state_.nodes.all()) {
    if (!has_network(node) || !nodes_.session(id).answering) continue;
    const SyncState& sync = syncs_[id];
    if (sync.not_before_ms > state_.steady_ms()) unfinished_ = true;
    if (!sync.busy && sync.not_before_ms <= state_.steady_ms()) tell(node, survey.view_for(node));
  }
}

void Mesh::tell(const NodeRecord& node, const dns::MeshView& view) {
  SyncState& sync = syncs_[node.id];
  Json body = to_json(view);
  // One that has yet to move is told again when its instances have gone.
  const NetworkInfo& network = *node.info->network;
  const std::string stamp = digest_of(body.text() + (network.subnet == node.subnet ? "" : to_json(network).text()));
  const int lapses = nodes_.session(node.id).lapses;
  const int64_t through = state_.head().index;
  if (stamp == sync.stamp && lapses == sync.lapses) {
    sync.through = through;
    return;
  }
  sync.busy = true;
  nodes_.call(node.id, {rpc::methods::network, state_.env.new_id(), std::move(body)}, nodes_.call_time_ms(),
              [=, this, id = node.id](const rpc::Answer& answer) {
                if (state_.nodes.find(id) == nullptr) return;
                state_.wake();
                syncs_[id] = answer.body ? SyncState{stamp, lapses, through}
                                         : SyncState{.through = answer.refused() ? through : syncs_[id].through,
                                                     .not_before_ms = state_.steady_ms() + resend_after_ms};
                const std::string error = answer.refused() ? answer.body.error().message : "";
                if (!error.empty() && error != nodes_.session(id).mesh_error) log::error("node ", id, ": ", error);
                if (answer.reach == rpc::Answer::Reach::answered) nodes_.set_mesh_error(id, error);
              });
}

bool Mesh::has_announced(const Placement& placement) const {
  if (placement.is_job() || !has_network(state_.nodes.at(placement.node))) return true;
  if (!syncs_.contains(placement.node) || syncs_.at(placement.node).through < placement.sequence) return false;
  const auto lags = [&](const auto& entry) { return entry.second.busy && entry.second.through < placement.sequence; };
  return std::abs(state_.env.clock.wall_ms() - placement.decided_ms) > wait_for_others_ms ||
         std::ranges::none_of(syncs_, lags);
}

}  // namespace berth::controller
