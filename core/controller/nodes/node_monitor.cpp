// SPDX-License-Identifier: Apache-2.0
#include "core/controller/nodes/node_monitor.hpp"

#include "core/base/log.hpp"
#include "core/model/syntax/units.hpp"
#include "core/policy/placement/subnets.hpp"
#include "core/trust/keys.hpp"

namespace berth::controller {

const NodeSession& NodeMonitor::session(const std::string& id) const {
  static const NodeSession none;
  return sessions_.contains(id) ? sessions_.at(id) : none;
}

NodeSession& NodeMonitor::session_of(const std::string& id) {
  return sessions_.try_emplace(id, NodeSession{.heard_ms = state_.steady_ms()}).first->second;
}

bool NodeMonitor::is_overdue(const std::string& id) const {
  const auto found = sessions_.find(id);
  return found != sessions_.end() && !found->second.answering &&
         state_.steady_ms() - found->second.heard_ms > state_.env.dead_after_ms;
}

bool NodeMonitor::is_fresh(const NodeRecord& node) const {
  return node.info && state_.steady_ms() - session(node.id).heard_ms <= node.info->lifetime_ms;
}

std::string NodeMonitor::silence_of(const std::string& id) const {
  const NodeSession& known = session(id);
  if (known.answering) return {};
  return !known.tried ? "the node has not answered yet"
                      : cat(is_lost(id) ? "the node is lost: " : "the node is unreachable: ", known.error);
}

std::string NodeMonitor::network_problem(const NodeRecord& node) const {
  if (!node.info || !node.info->network || node.tier == Tier::discovered) return {};
  const NetworkInfo& network = *node.info->network;
  if (network.subnet == node.subnet) return session(node.id).mesh_error;
  const std::string rival = policy::subnet_rival(state_.nodes.all(), node);
  if (network.given && !rival.empty()) return cat("the node's compute.subnet, ", network.subnet, ", overlaps ", rival);
  if (node.subnet.empty()) return "the node has no subnet yet; if that lasts, widen cluster.pool";
  if (!network.in_use)
    return cat("the node is moving to ", node.subnet, session(node.id).mesh_error.empty() ? "" : ": ",
               session(node.id).mesh_error);
  return cat("the node's instances are on ", network.subnet, rival.empty() ? "" : ", which overlaps ", rival,
             "; it moves to ", node.subnet, " once they have all been stopped");
}

std::map<std::string, trust::ChainLink> NodeMonitor::heads() const {
  std::map<std::string, trust::ChainLink> heads;
  for (const auto& [id, known] : sessions_) {
    if (known.head) heads[id] = *known.head;
  }
  return heads;
}

void NodeMonitor::call(const std::string& id, rpc::NodeCall call, int64_t timeout_ms,
                       std::function<void(rpc::Answer)> heard) {
  const NodeRecord& node = state_.nodes.at(id);
  call.epoch = state_.epoch;
  state_.env.transport.call({id, node.key, node.address}, std::move(call), timeout_ms, std::move(heard));
}

void NodeMonitor::forgive_silence() {
  for (auto& [id, known] : sessions_) {
    if (!known.announced_lost) known.heard_ms = state_.steady_ms();
  }
}

void NodeMonitor::poll() {
  std::erase_if(sessions_, [this](auto& entry) {
    if (state_.nodes.find(entry.first) != nullptr) return false;
    for (const auto& waiter : entry.second.waiting) waiter();
    return true;
  });
  const uint64_t standing = state_.env.trust.standing_version();
  for (const auto& [id, node] : state_.nodes.all()) {
    const NodeSession& known = session_of(id);
    if (known.poll == 0 && known.next_poll_ms <= state_.steady_ms()) describe(id, true);
    if (known.answering && known.head_checked && !known.revoking && known.standing_told != standing) tell_standing(id);
  }
  resume_tokens();
}

void NodeMonitor::refresh(const std::function<void()>& done, const std::string& only) {
  const std::shared_ptr<void> last(nullptr, [done](void* /*nothing*/) { done(); });
  for (const auto& [id, node] : state_.nodes.all()) {
    if (!only.empty() && id != only) continue;
    NodeSession& known = session_of(id);
    known.next = {};
    known.waiting.emplace_back([last] {});
    describe(id, false);
  }
}

// A newer poll makes an older one's answer count for nothing, so inventories are taken in the order of their making.
void NodeMonitor::describe(const std::string& id, bool wait) {
  NodeSession& known = session_of(id);
  rpc::DescribeRequest request = known.next;
  request.wait_ms = wait && known.answering ? wait_ms() : 0;
  // The node's own is looked at before it is replaced.
  if (known.head_checked && state_.head().index > 0) request.head = state_.head();
  const uint64_t poll = known.poll = ++polls_;
  call(id, {.method = rpc::methods::describe, .body = to_json(request)}, request.wait_ms + call_time_ms(),
       [this, id, poll, head = request.head](const rpc::Answer& answer) {
         if (session(id).poll != poll || state_.nodes.find(id) == nullptr) return;
         if (answer.body && head) session_of(id).head = head;
         take_answer(id, answer);
       });
}

void NodeMonitor::take_answer(const std::string& id, const rpc::Answer& answer) {
  NodeSession& known = session_of(id);
  known.poll = 0;
  known.tried = true;
  auto description = answer.body ? from_json<rpc::Description>(*answer.body) : answer.body.error();
  if (description && description->info && description->info->id != id)
    description = invalid("the node described itself with another node's id");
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

void NodeMonitor::note_failure(const std::string& id, const rpc::Answer& answer, const Error& error) {
  NodeSession& known = session_of(id);
  std::string message = error.message;
  if (answer.outranked) {
    message +=
        "; unless another controller has taken over, this store has been rolled back: stop the controllers, "
        "run --backup, and --restore that into an empty store";
    (void)state_.change(state_.found_behind);
  }
  if (known.error != message) log::warning("node ", id, " is unreachable: ", message);
  if (std::exchange(known.answering, false)) state_.wake();
  known.error = message;
  known.next = {};
  known.head_checked = false;
  known.standing_told = 0;  // It may come back with an older store.
  ++known.lapses;
  known.next_poll_ms = state_.steady_ms() + std::min<int64_t>(wait_ms(), 1000) / 2;
  if (answer.key.empty() || answer.key == state_.nodes.at(id).key || answer.key == known.other_key) return;
  (void)state_.change([&] {
    state_.audit({.event = "refused", .node = id, .detail = error.message});
    state_.then([&] { known.other_key = answer.key; });
  });
}

Result<> NodeMonitor::check_head(const std::string& id, const std::optional<trust::ChainLink>& head) {
  if (head) session_of(id).head = head;
  if (!head || !BERTH_TRY(state_.audit_log.is_cut_off(*head, state_.env.controller_keys))) return {};
  const std::string detail =
      cat("the audit log's tail was cut off: node ", id, " held entry ", head->index, ", signed");
  log::error(detail);
  return state_.change([&] {
    state_.audit({.event = trust::chain_cut_event, .node = id, .detail = detail});
    state_.found_behind();
  });
}

Result<> NodeMonitor::take_description(const std::string& id, rpc::Description description, const std::string& host) {
  NodeSession& known = session_of(id);
  if (!known.head_checked)
    known.head_checked = take_standing(id, description.standing) && check_head(id, description.head);
  if (description.info || description.inventory) {
    state_.wake();
    BERTH_TRY(state_.change([&] {
      if (description.info) {
        state_.nodes.edit(id).host = host;
        std::optional<NodeInfo>& info = state_.nodes.edit(id).info;
        // Where a volume is must not be forgotten, or its service could be given an empty one elsewhere.
        if (info && description.info->starting) description.info->volumes = info->volumes;
        if (!info || info->volumes != description.info->volumes) state_.must_sync();
        info = std::move(description.info);
      }
      if (description.inventory) known.unknown_assignments = on_inventory_(id, *std::move(description.inventory));
    }));
  }
  known.next = {description.info_stamp, description.inventory_stamp};
  return {};
}

// The store may be a backup, or may have been rolled back, and then a node remembers what it has forgotten.
Result<> NodeMonitor::take_standing(const std::string& id, const std::optional<trust::SignedStanding>& standing) {
  if (!standing) return {};
  trust::Trust& own = state_.env.trust;
  const bool is_ours =
      contains(state_.env.controller_keys, standing->signer) || standing->signer == own.backup_signer();
  if (!is_ours ||
      !trust::is_signed_by(standing->signer, trust::Purpose::audit, standing->signed_text(), standing->signature))
    return {};
  const trust::Standing before = own.standing();
  BERTH_TRY(own.merge(BERTH_TRY(parse_as<trust::Standing>(standing->text))));
  const trust::Standing after = own.standing();
  if (after.revoked == before.revoked && after.removed_tokens == before.removed_tokens) return {};
  const std::string detail =
      cat("node ", id, " knew of ", after.revoked.size() - before.revoked.size(), " revocations and ",
          after.removed_tokens.size() - before.removed_tokens.size(), " removed tokens that the store lacked");
  log::warning(detail);
  return state_.change([&] { state_.audit({.event = "revoke", .node = id, .detail = detail}); });
}

void NodeMonitor::tell_standing(const std::string& id) {
  const uint64_t version = state_.env.trust.standing_version();
  const trust::Standing standing = state_.env.trust.standing();
  rpc::RevokeRequest request{standing.revoked};
  // An agentless target's records are in this very store, and would be restored with it.
  if (state_.nodes.at(id).origin != Origin::agentless) {
    trust::SignedStanding& kept = request.standing.emplace();
    kept = {to_json(standing).text(), state_.env.signer.key};
    kept.signature = state_.env.signer.sign(kept.signed_text());
  }
  session_of(id).revoking = true;
  call(id, {rpc::methods::revoke, state_.env.new_id(), to_json(request)}, call_time_ms(),
       [this, id, version](const rpc::Answer& answer) {
         if (!sessions_.contains(id)) return;
         sessions_.at(id).revoking = false;
         if (answer.body) sessions_.at(id).standing_told = version;
       });
}

// Not before every node has been asked, since one that was away for a while would vouch for a token that has gone.
void NodeMonitor::resume_tokens() {
  for (const auto& [id, known] : sessions_) {
    if (!known.tried || (known.answering && !known.head_checked)) return;
  }
  if (const size_t count = state_.env.trust.resume_tokens().value_or(0); count > 0)
    log::info("the nodes have confirmed ", count, " of the tokens from the backup, which work again");
}

void NodeMonitor::announce() {
  for (auto& [id, known] : sessions_) {
    const bool lost = is_lost(id);
    if (lost == known.announced_lost || (!lost && !known.answering)) continue;
    const std::string detail = lost ? cat("silent for over ", format_duration(state_.env.dead_after_ms)) : "";
    state_.audit({.event = lost ? "node.lost" : "node.returned", .node = id, .detail = detail});
    state_.then([&announced = known.announced_lost, lost] { announced = lost; });
  }
}

}  // namespace berth::controller
