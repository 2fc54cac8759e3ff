// Targets: what the operator asks for.
#include "core/cluster/targets.hpp"
#include "core/log/log.hpp"
#include "core/trust/keys.hpp"
#include "support/text.hpp"

namespace berth {

const Target* Targets::at_address(const std::string& address) const {
  for (const auto& [id, target] : state_.targets.all()) {
    if (target.address == address) return &target;
  }
  return nullptr;
}

Result<> Targets::enrol(Target wanted) {
  if (const Target* old = state_.targets.find(wanted.id)) {
    if (old->key != wanted.key) return fail(Status::conflict, "another target already has the id ", wanted.id);
    if (old->address == wanted.address && old->tier == wanted.tier && old->origin == wanted.origin) return {};
    wanted.draining = old->draining;
    wanted.facts = old->facts;
    wanted.host = old->host;
    wanted.subnet = old->subnet;
  }
  const Target* displaced = wanted.address.empty() ? nullptr : at_address(wanted.address);
  if (displaced != nullptr) state_.targets.edit(displaced->id).address.clear();
  state_.chain({.event = "node.added",
                .node = wanted.id,
                .detail = cat("tier ", name_of(wanted.tier),
                              wanted.key.empty() ? ", agentless" : cat(", key ", wanted.key, " at ", wanted.address))});
  state_.then([this, id = wanted.id] { contact_of(id).next_poll_ms = 0; });
  state_.targets.edit(wanted.id) = wanted;
  return {};
}

Result<> Targets::configure(const std::vector<PeerConfig>& peers, const std::vector<Target>& agentless) {
  return state_.transact([&]() -> Result<> {
    std::map<std::string, Target> listed;
    std::map<std::string, Unlearned> unlearned;
    for (const Target& target : agentless) listed[target.id] = target;
    for (const PeerConfig& peer : peers) {
      const Target* first_seen = at_address(peer.address);
      const std::string key = peer.key.empty() && first_seen != nullptr ? first_seen->key : peer.key;
      if (key.empty()) unlearned[peer.address] = {peer};
      if (!key.empty()) listed[id_of_key(key)] = {id_of_key(key), key, peer.address, peer.tier, Origin::peers};
    }
    for (const auto& [id, target] : listed) BERTH_TRY(enrol(target));
    for (const auto& [id, target] : state_.targets.all()) {
      if (target.origin == Origin::added || listed.contains(id) || target.tier == Tier::discovered) continue;
      state_.targets.edit(id).tier = Tier::discovered;
      state_.chain({.event = "node.tier", .node = id, .detail = "discovered, since it is no longer in the file"});
    }
    state_.then([this, unlearned] {
      unlearned_ = unlearned;
      state_.wake();
    });
    return {};
  });
}

void Targets::greet(const PeerConfig& peer, const std::function<void(Result<std::string>)>& done) {
  const NodeCall call{.method = methods::describe, .body = Json::object(), .epoch = state_.epoch};
  state_.env.transport.call(
      {.key = peer.key, .address = peer.address}, call, call_time_ms(),
      [done](const Answer& answer) { done(answer.body ? Result<std::string>(answer.key) : answer.body.error()); });
}

void Targets::learn_peers() {
  for (auto& [address, entry] : unlearned_) {
    if (entry.next_try_ms > state_.steady_ms()) continue;
    entry.next_try_ms = INT64_MAX;
    greet(entry.peer, [this, at = address](const Result<std::string>& key) {
      if (!unlearned_.contains(at)) return;
      Unlearned& tried = unlearned_.at(at);
      const auto learned = !key ? key.error() : state_.transact([&]() -> Result<> {
        // The operator may have pinned a key there meanwhile, and a known key is not taken for a new peer.
        if (at_address(at) != nullptr) return {};
        if (const Target* known = state_.targets.find(id_of_key(*key)); known != nullptr && !known->address.empty())
          return fail(Status::conflict, "it has the key of node ", known->id, ", at ", known->address);
        return enrol({id_of_key(*key), *key, at, tried.peer.tier, Origin::peers});
      });
      if (learned) return (void)unlearned_.erase(at);
      if (tried.error != learned.error().message)
        log::error("peer ", at, " could not be learned, and will be tried again: ", learned.error().message);
      tried.error = learned.error().message;
      tried.next_try_ms = state_.steady_ms() + wait_ms();
    });
  }
}

bool Targets::is_learning() const {
  return std::any_of(unlearned_.begin(), unlearned_.end(),
                     [](const auto& entry) { return entry.second.error.empty(); });
}

void Targets::add(const PeerConfig& peer, const std::function<void(Result<std::string>)>& done) {
  PeerConfig pinned = peer;
  if (const Target* first_seen = at_address(peer.address); first_seen != nullptr && peer.key.empty())
    pinned.key = first_seen->key;
  greet(pinned, [this, peer, done](const Result<std::string>& key) {
    if (!key) return done(key.error().within("cannot add ", peer.address));
    const std::string id = id_of_key(*key);
    const auto added = state_.transact([&] { return enrol({id, *key, peer.address, peer.tier, Origin::added}); });
    if (!added) return done(added.error());
    refresh([done, id] { done(id); }, id);
  });
}

Result<> Targets::set_tier(const std::string& id, Tier tier) {
  return state_.transact([&] {
    state_.targets.edit(id).tier = tier;
    state_.chain({.event = "node.tier", .node = id, .detail = std::string(name_of(tier))});
    return Result<>();
  });
}

Result<> Targets::drain(const std::string& id, bool draining) {
  return state_.transact([&] {
    state_.targets.edit(id).draining = draining;
    state_.chain({.event = draining ? "node.drained" : "node.undrained", .node = id});
    return Result<>();
  });
}

Result<const Target*> Targets::find(const std::string& name) const {
  if (const Target* exact = state_.targets.find(name)) return exact;
  const std::string address = parse_peer_address(name).value_or("?");
  std::vector<const Target*> found;
  for (const auto& [id, target] : state_.targets.all()) {
    if (id.starts_with(name) || target.address == address || (target.facts && target.facts->hostname == name))
      found.push_back(&target);
  }
  if (found.empty() || name.empty())
    return fail(Status::not_found, "there is no node ", quote(name), "; see `berth nodes`");
  if (found.size() > 1) return invalid("several nodes answer to ", quote(name), "; give the id");
  return found.front();
}

Json Targets::list() const {
  std::map<std::string, std::pair<Demand, int>> placed;
  for (const auto& [decision, placement] : state_.placements.all()) {
    auto& [demand, count] = placed[placement.node];
    if (!placement.ended()) std::tie(demand, count) = std::pair(demand + placement.demand, count + 1);
  }
  Json rows = Json::array();
  const auto add_row = [&](const Target& target, const std::string& reason) {
    const Facts facts = target.facts.value_or(Facts{});
    Strings backends;
    Strings strangers;
    for (const BackendStatus& backend : facts.backends) backends.push_back(backend.name);
    for (const AssignmentReport& report : contact(target.id).strangers) strangers.push_back(report.decision);
    rows.append(Json::object({{"id", target.id},
                              {"address", target.address},
                              {"key", target.key},
                              {"tier", name_of(target.tier)},
                              {"origin", name_of(target.origin)},
                              {"alive", reason.empty()},
                              {"lost", is_lost(target.id)},
                              {"draining", target.draining},
                              {"reason", reason.empty() ? network_problem(target) : reason},
                              {"subnet", target.subnet},
                              {"hostname", facts.hostname},
                              {"labels", to_json(facts.labels)},
                              {"platform", facts.platform},
                              {"version", facts.version},
                              {"backends", to_json(backends)},
                              {"capacity", to_json(facts.capacity)},
                              {"use", to_json(facts.local_use + placed[target.id].first)},
                              {"placements", placed[target.id].second},
                              {"unrecognised", to_json(strangers)}}));
  };
  for (const auto& [id, target] : state_.targets.all()) {
    // An agentless target is nothing but its backend.
    const bool away = target.origin == Origin::agentless && target.facts && target.facts->backends.empty();
    add_row(target, away ? "its backend is not ready; see the controller's log" : silence_of(id));
  }
  for (const auto& [address, entry] : unlearned_)
    add_row({.address = address, .origin = Origin::peers},
            entry.error.empty() ? "it has not answered yet" : entry.error);
  return rows;
}

}  // namespace berth
