// SPDX-License-Identifier: Apache-2.0
#include "internal/container/root_holds.hpp"

namespace berth::container {
namespace {

/// Enough for most copies, so that one from a container that keeps restarting can succeed.
constexpr std::chrono::seconds time_to_finish{3};

bool can_overlap(RootUse one, RootUse other) {
  if (one == RootUse::remove || other == RootUse::remove) return false;
  return one == RootUse::compare || other == RootUse::compare || (one == RootUse::visit && other == RootUse::visit);
}

}  // namespace

Result<> RootHold::check() const {
  const char* cause = ended_by;
  return cause == nullptr ? Result<>() : fail(Status::conflict, "the container was ", cause, " during the transfer");
}

Result<std::shared_ptr<const RootHold>> RootHolds::take(const std::string& root, RootUse use,
                                                        const Deadline& deadline) {
  std::unique_lock lock(mutex_);
  const auto place = holds_.emplace(holds_.end(), root, use);
  lock.unlock();
  std::shared_ptr<const RootHold> hold(&*place, [this, place](const RootHold* /*hold*/) {
    const std::lock_guard leaving(mutex_);
    holds_.erase(place);
  });
  const Deadline patience = Deadline::in(time_to_finish);
  while (!has_turn(*hold, use == RootUse::remove || (use == RootUse::start && patience.passed())))
    BERTH_TRY(deadline.pause(std::chrono::milliseconds(2)).within("root ", root, " is busy"));
  return hold;
}

bool RootHolds::has_turn(const RootHold& hold, bool is_impatient) {
  const std::lock_guard lock(mutex_);
  bool is_free = true;
  for (auto earlier = holds_.begin(); &*earlier != &hold; ++earlier) {
    if (earlier->root != hold.root || can_overlap(earlier->use, hold.use)) continue;
    is_free = false;
    if (is_impatient) earlier->ended_by = hold.use == RootUse::start ? "started" : "removed";
  }
  return is_free;
}

}  // namespace berth::container
