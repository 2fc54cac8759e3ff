// SPDX-License-Identifier: Apache-2.0
#include "core/controller/nodes/node_registry.hpp"

#include "core/base/log.hpp"
#include "core/policy/placement/backend_choice.hpp"
#include "core/trust/keys.hpp"
#include "support/text.hpp"

namespace berth::controller {

const NodeRecord* NodeRegistry::at_address(const std::string& address) const {
  for (const auto& [id, node] : state_.nodes.all()) {
    if (node.address == address) return &node;
  }
  return nullptr;
}

Result<> NodeRegistry::enrol(NodeRecord wanted) {
  if (const NodeRecord* old = state_.nodes.find(wanted.id)) {
    if (old->key != wanted.key) return fail(Status::conflict, "another node already has the id ", wanted.id);
    if (old->address == wanted.address && old->tier == wanted.tier && old->origin == wanted.origin) return {};
    wanted.draining = old->draining;
    wanted.info = old->info;
    wanted.host = old->host;
    wanted.subnet = old->subnet;
  }
  const NodeRecord* displaced = wanted.address.empty() ? nullptr : at_address(wanted.address);
  if (displaced != nullptr) state_.nodes.edit(displaced->id).address.clear();
  state_.audit({.event = "node.added",
                .node = wanted.id,
                .detail = cat("tier ", name_of(wanted.tier),
                              wanted.key.empty() ? ", agentless" : cat(", key ", wanted.key, " at ", wanted.address))});
  state_.then([this, id = wanted.id] { monitor_.poll_soon(id); });
  state_.nodes.edit(wanted.id) = wanted;
  return {};
}

Result<> NodeRegistry::configure(const std::vector<PeerConfig>& peers, const std::vector<NodeRecord>& agentless) {
  return state_.transact([&]() -> Result<> {
    std::map<std::string, NodeRecord> listed;
    std::map<std::string, Unlearned> unlearned;
    for (const NodeRecord& node : agentless) listed[node.id] = node;
    for (const PeerConfig& peer : peers) {
      const NodeRecord* first_seen = at_address(peer.address);
      const std::string key = peer.key.empty() && first_seen != nullptr ? first_seen->key : peer.key;
      if (key.empty()) unlearned[peer.address] = {peer};
      if (!key.empty())
        listed[trust::id_of_key(key)] = {trust::id_of_key(key), key, peer.address, peer.tier, Origin::peers};
    }
    for (const auto& [id, node] : listed) BERTH_TRY(enrol(node));
    for (const auto& [id, node] : state_.nodes.all()) {
      if (node.origin == Origin::added || listed.contains(id) || node.tier == Tier::discovered) continue;
      state_.nodes.edit(id).tier = Tier::discovered;
      state_.audit({.event = "node.tier", .node = id, .detail = "discovered, since it is no longer in the file"});
    }
    state_.then([this, unlearned] {
      unlearned_ = unlearned;
      state_.wake();
    });
    return {};
  });
}

void NodeRegistry::greet(const PeerConfig& peer, const std::function<void(Result<std::string>)>& done) {
  const rpc::NodeCall call{.method = rpc::methods::describe, .body = Json::object(), .epoch = state_.epoch};
  state_.env.transport.call(
      {.key = peer.key, .address = peer.address}, call, monitor_.call_time_ms(),
      [done](const rpc::Answer& answer) { done(answer.body ? Result<std::string>(answer.key) : answer.body.error()); });
}

void NodeRegistry::learn_peers() {
  for (auto& [address, entry] : unlearned_) {
    if (entry.next_try_ms > state_.steady_ms()) continue;
    entry.next_try_ms = INT64_MAX;
    greet(entry.peer, [this, at = address](const Result<std::string>& key) {
      if (!unlearned_.contains(at)) return;
      Unlearned& tried = unlearned_.at(at);
      const auto learned = !key ? key.error() : state_.transact([&]() -> Result<> {
        // The operator may have pinned a key there meanwhile, and a known key is not taken for a new peer.
        if (at_address(at) != nullptr) return {};
        if (const NodeRecord* known = state_.nodes.find(trust::id_of_key(*key));
            known != nullptr && !known->address.empty())
          return fail(Status::conflict, "the peer has the key of node ", known->id, ", at ", known->address);
        return enrol({trust::id_of_key(*key), *key, at, tried.peer.tier, Origin::peers});
      });
      if (learned) return (void)unlearned_.erase(at);
      if (tried.error != learned.error().message)
        log::error("peer ", at, " could not be learned, and will be tried again: ", learned.error().message);
      tried.error = learned.error().message;
      tried.next_try_ms = state_.steady_ms() + monitor_.wait_ms();
    });
  }
}

bool NodeRegistry::is_learning() const {
  return std::ranges::any_of(unlearned_, [](const auto& entry) { return entry.second.error.empty(); });
}

void NodeRegistry::add(const PeerConfig& peer, const std::function<void(Result<std::string>)>& done) {
  PeerConfig pinned = peer;
  if (const NodeRecord* first_seen = at_address(peer.address); first_seen != nullptr && peer.key.empty())
    pinned.key = first_seen->key;
  greet(pinned, [this, peer, done, actor = state_.actor](const Result<std::string>& key) {
    if (!key) return done(key.error().within("cannot add ", peer.address));
    const std::string id = trust::id_of_key(*key);
    const auto enrolment = [&] { return enrol({id, *key, peer.address, peer.tier, Origin::added}); };
    const auto added = state_.as(actor, [&] { return state_.transact(enrolment); });
    if (!added) return done(added.error());
    monitor_.refresh([done, id] { done(id); }, id);
  });
}

Result<> NodeRegistry::set_tier(const std::string& id, Tier tier) {
  return state_.change([&] {
    state_.nodes.edit(id).tier = tier;
    state_.audit({.event = "node.tier", .node = id, .detail = std::string(name_of(tier))});
  });
}

Result<> NodeRegistry::drain(const std::string& id, bool draining) {
  return state_.change([&] {
    state_.nodes.edit(id).draining = draining;
    state_.audit({.event = draining ? "node.drained" : "node.undrained", .node = id});
  });
}

Result<const NodeRecord*> NodeRegistry::find(const std::string& name) const {
  if (const NodeRecord* exact = state_.nodes.find(name)) return exact;
  const std::string address = parse_peer_address(name).value_or("?");
  std::vector<const NodeRecord*> found;
  for (const auto& [id, node] : state_.nodes.all()) {
    if (id.starts_with(name) || node.address == address || (node.info && node.info->hostname == name))
      found.push_back(&node);
  }
  if (found.empty() || name.empty())
    return fail(Status::not_found, "there is no node ", quote(name), "; see `berth nodes`");
  if (found.size() > 1) return invalid("several nodes answer to ", quote(name), "; give the id");
  return found.front();
}

std::vector<NodeStatus> NodeRegistry::list() const {
  std::map<std::string, std::pair<Resources, int>> placed;
  for (const auto& [decision, placement] : state_.placements.all()) {
    auto& [resources, count] = placed[placement.node];
    if (!placement.ended()) std::tie(resources, count) = std::pair(resources + placement.resources, count + 1);
  }
  std::vector<NodeStatus> rows;
  const auto add_row = [&](const NodeRecord& node, const std::string& trouble) {
    const NodeInfo info = node.info.value_or(NodeInfo{});
    const auto& [use, count] = placed[node.id];
    NodeStatus& row = rows.emplace_back(NodeStatus{{node.id, info.hostname, info.labels},
                                                   node.address,
                                                   node.key,
                                                   node.tier,
                                                   trouble.empty(),
                                                   info.platform,
                                                   info.version,
                                                   policy::loaded_names(info.backends),
                                                   info.capacity,
                                                   info.local_use + use,
                                                   node.origin});
    row.lost = monitor_.is_lost(node.id);
    row.draining = node.draining;
    row.reason = trouble.empty() ? monitor_.network_problem(node) : trouble;
    row.subnet = node.subnet;
    row.placements = count;
    row.strays = info.strays;
    Strings& unknown = row.unrecognised.emplace();
    for (const AssignmentReport& report : monitor_.session(node.id).unknown_assignments)
      unknown.push_back(report.decision);
  };
  for (const auto& [id, node] : state_.nodes.all()) {
    // An agentless target is nothing but its backend.
    const bool away = node.origin == Origin::agentless && node.info && node.info->backends.empty();
    add_row(node, away ? "the target's backend is not ready; see the controller's log" : monitor_.silence_of(id));
  }
  for (const auto& [address, entry] : unlearned_)
    add_row({.address = address, .origin = Origin::peers},
            entry.error.empty() ? "the node has not answered yet" : entry.error);
  return rows;
}

}  // namespace berth::controller
