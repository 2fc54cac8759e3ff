#include "core/cluster/state.hpp"

namespace berth {

Result<> ClusterState::load() {
  Result<> loaded;
  each_table([&](auto& table) {
    if (loaded) loaded = table.load(env.store);
  });
  BERTH_TRY(loaded);
  catalog = BERTH_TRY(Catalog::load(env.store));
  head_ = BERTH_TRY(load_chain_head(env.store));
  return {};
}

Result<> ClusterState::transact(const std::function<Result<>()>& work) {
  const ChainLink head = head_;
  Result<> outcome = work();
  Changes changes = std::exchange(extra_, {});
  const auto effects = std::exchange(effects_, {});
  const bool must_last = std::exchange(must_last_, false);
  auto entries = std::exchange(unsigned_, {});
  if (outcome) {
    for (Change& entry : sign_entries(std::move(entries), head_, env.signer)) changes.push_back(std::move(entry));
    each_table([&changes](auto& table) { table.collect(changes); });
  }
  if (head_.index != head.index) changes.push_back(note_head(head_));
  if (outcome && !changes.empty()) {
    if (must_last) {
      outcome = env.store.commit(std::move(changes));
    } else {
      env.store.write_lazily(std::move(changes));
    }
  }
  if (!outcome) {
    each_table([](auto& table) { table.undo(); });
    head_ = head;
    undone();
    return outcome;
  }
  each_table([](auto& table) { table.keep(); });
  for (const auto& effect : effects) effect();
  if (must_last) wake();
  return {};
}

void ClusterState::chain(AuditEvent event) {
  must_last();
  then([this, event] { env.events.emit("audit", event.project, to_json(event)); });
  unsigned_.push_back(append_entry(head_, std::move(event), env.clock.wall_ms(), env.signer.key));
}

void ClusterState::chain(const std::string& event, const Placement& placement, std::string detail) {
  const std::string subject =
      placement.is_job() ? "job " + placement.name : cat(placement.name, '#', placement.replica);
  chain({event, placement.decision, placement.project, subject, placement.node, std::move(detail)});
}

Error ClusterState::refuse(const std::string& project, const std::string& subject, Error why) {
  (void)transact([&] {
    chain({.event = "refused", .project = project, .subject = subject, .detail = why.message});
    return Result<>();
  });
  return why;
}

void ClusterState::direct(const std::string& decision, Want want, std::string reason) {
  if (placements.at(decision).want == Want::unload) return;
  Placement& placement = placements.edit(decision);
  placement.want = want;
  ++placement.generation;
  if (want == Want::run) ++placement.round;
  chain(want == Want::run ? "start" : std::string(name_of(want)), placement, std::move(reason));
}

}  // namespace berth
