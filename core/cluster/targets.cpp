// Targets: keeping in touch. Each has one describe outstanding, which it answers when something changes.
#include "core/cluster/targets.hpp"

#include "core/cluster/subnets.hpp"
#include "core/log/log.hpp"
#include "core/model/units.hpp"

namespace berth {

const Contact& Targets::contact(const std::string& id) const {
  static const Contact none;
  return contacts_.contains(id) ? contacts_.at(id) : none;
}

Contact& Targets::contact_of(const std::string& id) {
  return contacts_.try_emplace(id, Contact{.heard_ms = state_.steady_ms()}).first->second;
}

bool Targets::is_overdue(const std::string& id) const {
  const auto found = contacts_.find(id);
  return found != contacts_.end() && !found->second.answering &&
         state_.steady_ms() - found->second.heard_ms > state_.env.dead_after_ms;
}

bool Targets::is_fresh(const Target& target) const {
  return target.facts && state_.steady_ms() - contact(target.id).heard_ms <= target.facts->lifetime_ms;
}

std::string Targets::silence_of(const std::string& id) const {
  const Contact& known = contact(id);
  if (known.answering) return {};
  return !known.tried ? "it has not answered yet"
                      : cat(is_lost(id) ? "it is lost: " : "it is unreachable: ", known.error);
}

std::string Targets::network_problem(const Target& target) const {
  if (!target.facts || !target.facts->network || target.tier == Tier::discovered) return {};
  const NetworkFacts& network = *target.facts->network;
  if (network.subnet == target.subnet) return contact(target.id).mesh_error;
  const std::string rival = subnet_rival(state_.targets.all(), target);
  if (network.given && !rival.empty()) return cat("its compute.subnet, ", network.subnet, ", overlaps ", rival);
  if (target.subnet.empty()) return "it has no subnet yet; if that lasts, widen cluster.pool";
  if (!network.in_use)
    return cat("it is moving to ", target.subnet, contact(target.id).mesh_error.empty() ? "" : ": ",
               contact(target.id).mesh_error);
  return cat("its instances are on ", network.subnet, rival.empty() ? "" : ", which overlaps ", rival, "; it moves to ",
             target.subnet, " once they have all been stopped");
}

std::map<std::string, ChainLink> Targets::heads() const {
  std::map<std::string, ChainLink> heads;
  for (const auto& [id, known] : contacts_) {
    if (known.head) heads[id] = *known.head;
  }
  return heads;
}

void Targets::call(const std::string& id, NodeCall call, int64_t timeout_ms, std::function<void(Answer)> heard) {
  const Target& target = state_.targets.at(id);
  call.epoch = state_.epoch;
  state_.env.transport.call({id, target.key, target.address}, std::move(call), timeout_ms, std::move(heard));
}

void Targets::forgive_silence() {
  for (auto& [id, known] : contacts_) {
    if (!known.announced_lost) known.heard_ms = state_.steady_ms();
  }
}

void Targets::poll() {
  std::erase_if(contacts_, [this](auto& entry) {
    if (state_.targets.find(entry.first) != nullptr) return false;
    for (const auto& waiter : entry.second.waiting) waiter();
    return true;
  });
  const Strings revoked = state_.env.trust.revoked();
  for (const auto& [id, target] : state_.targets.all()) {
    const Contact& known = contact_of(id);
    if (known.poll == 0 && known.next_poll_ms <= state_.steady_ms()) describe(id, true);
    if (known.answering && !known.revoking && known.revocations_told != revoked.size()) tell_revocations(id, revoked);
  }
  learn_peers();
}

void Targets::refresh(const std::function<void()>& done, const std::string& only) {
  const std::shared_ptr<void> last(nullptr, [done](void* /*nothing*/) { done(); });
  for (const auto& [id, target] : state_.targets.all()) {
    if (!only.empty() && id != only) continue;
    Contact& known = contact_of(id);
    known.next = {};
    known.waiting.emplace_back([last] {});
    describe(id, false);
  }
}

// A newer poll makes an older one's answer count for nothing, so inventories are taken in the order of their making.
void Targets::describe(const std::string& id, bool wait) {
  Contact& known = contact_of(id);
  DescribeRequest request = known.next;
  request.wait_ms = wait && known.answering ? wait_ms() : 0;
  // The node's own is looked at before it is replaced.
  if (known.head_checked && state_.head().index > 0) request.head = state_.head();
  const uint64_t poll = known.poll = ++polls_;
  call(id, {.method = methods::describe, .body = to_json(request)}, request.wait_ms + call_time_ms(),
       [this, id, poll, head = request.head](const Answer& answer) {
         if (contact(id).poll != poll || state_.targets.find(id) == nullptr) return;
         if (answer.body && head) contact_of(id).head = head;
         take_answer(id, answer);
       });
}

void Targets::take_answer(const std::string& id, const Answer& answer) {
  Contact& known = contact_of(id);
  known.poll = 0;
  known.tried = true;
  auto description = answer.body ? from_json<Description>(*answer.body) : answer.body.error();
  if (description && description->facts && description->facts->id != id)
    description = invalid("its facts are another node's");
  if (!description) {
    note_failure(id, answer, description.error());
  } else {
    if (!known.answering) state_.wake();
    if (!std::exchange(known.answering, true) && !known.error.empty()) log::info("node ", id, " answers again");
    known.heard_ms = state_.steady_ms();
    known.error.clear();
    known.other_key.clear();
    // Without a pause, a store that is failing would have the node send all that it has, again and again.
    known.next_poll_ms = take_description(id, description.take(), answer.address) ? 0 : state_.steady_ms() + wait_ms();
    if (known.next_poll_ms == 0) describe(id, true);
  }
  for (const auto& waiter : std::exchange(known.waiting, {})) waiter();
}

void Targets::note_failure(const std::string& id, const Answer& answer, const Error& error) {
  Contact& known = contact_of(id);
  if (known.error != error.message) log::warning("node ", id, " is unreachable: ", error.message);
  if (std::exchange(known.answering, false)) state_.wake();
  known.error = error.message;
  known.next = {};
  known.head_checked = false;
  ++known.lapses;
  known.next_poll_ms = state_.steady_ms() + std::min<int64_t>(wait_ms(), 1000) / 2;
  if (answer.key.empty() || answer.key == state_.targets.at(id).key || answer.key == known.other_key) return;
  (void)state_.transact([&] {
    state_.chain({.event = "refused", .node = id, .detail = error.message});
    state_.then([&] { known.other_key = answer.key; });
    return Result<>();
  });
}

Result<> Targets::check_head(const std::string& id, const std::optional<ChainLink>& head) {
  if (head) contact_of(id).head = head;
  if (!head || !BERTH_TRY(is_cut_off(state_.env.store, *head, state_.env.controller_keys))) return {};
  const std::string detail = cat("the chain's tail was cut off: node ", id, " held entry ", head->index, ", signed");
  log::error(detail);
  return state_.transact([&] {
    state_.chain({.event = chain_cut_event, .node = id, .detail = detail});
    return Result<>();
  });
}

Result<> Targets::take_description(const std::string& id, Description description, const std::string& host) {
  Contact& known = contact_of(id);
  if (!known.head_checked) known.head_checked = static_cast<bool>(check_head(id, description.head));
  if (description.facts || description.inventory) {
    state_.wake();
    BERTH_TRY(state_.transact([&] {
      if (description.facts) {
        state_.targets.edit(id).host = host;
        std::optional<Facts>& facts = state_.targets.edit(id).facts;
        // Where a volume is must not be forgotten, or its service could be given an empty one elsewhere.
        if (facts && description.facts->settling) description.facts->volumes = facts->volumes;
        if (!facts || facts->volumes != description.facts->volumes) state_.must_last();
        facts = std::move(description.facts);
      }
      if (description.inventory) known.strangers = on_inventory_(id, *std::move(description.inventory));
      return Result<>();
    }));
  }
  known.next = {description.facts_stamp, description.inventory_stamp};
  return {};
}

void Targets::tell_revocations(const std::string& id, const Strings& revoked) {
  contact_of(id).revoking = true;
  call(id, {methods::revoke, state_.env.new_id(), to_json(RevokeRequest{revoked})}, call_time_ms(),
       [this, id, count = revoked.size()](const Answer& answer) {
         if (!contacts_.contains(id)) return;
         contacts_.at(id).revoking = false;
         if (answer.body) contacts_.at(id).revocations_told = count;
       });
}

void Targets::announce() {
  for (auto& [id, known] : contacts_) {
    const bool lost = is_lost(id);
    if (lost == known.announced_lost || (!lost && !known.answering)) continue;
    const std::string detail = lost ? cat("silent for over ", format_duration(state_.env.dead_after_ms)) : "";
    state_.chain({.event = lost ? "node.lost" : "node.returned", .node = id, .detail = detail});
    state_.then([&announced = known.announced_lost, lost] { announced = lost; });
  }
}

}  // namespace berth
