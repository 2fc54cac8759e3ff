// SPDX-License-Identifier: Apache-2.0
// Time, chance and disks, for a simulation in which the same seed gives the same run.
#pragma once

#include <random>

#include "core/base/clock.hpp"
#include "core/store/store.hpp"

namespace berth::simulation {

/// Thrown out of a commit, to end a process in the middle of it.
struct Crash {};

/// Ends a schedule.
struct Violation {
  std::string invariant;
  std::string detail;
};

class World {
 public:
  explicit World(uint64_t seed) : dice_(seed) {}

  int64_t below(int64_t limit) { return static_cast<int64_t>(dice_() % limit); }
  bool chance(int percent) { return below(100) < percent; }
  /// Likewise, but never once the faults are over.
  bool fault(int percent) { return faulty && chance(percent); }

  void after(int64_t ms, std::function<void()> event) {
    events_.emplace(std::pair(now + ms, ++count_), std::move(event));
  }
  /// Returns false when there is none up to that time.
  bool run_one(int64_t until) {
    if (events_.empty() || events_.begin()->first.first > until) return false;
    const auto event = events_.extract(events_.begin());
    now = event.key().first;
    event.mapped()();
    return true;
  }

  int64_t now = 0;
  bool faulty = true;

 private:
  std::mt19937_64 dice_;
  std::map<std::pair<int64_t, uint64_t>, std::function<void()>> events_;
  uint64_t count_ = 0;
};

/// One life of one process. Whatever it has scheduled ends with it.
class Life : public Clock {
 public:
  explicit Life(World& world) : world_(world), skew_ms_(world.below(20'000)) {}

  int64_t wall_ms() override { return 1'800'000'000'000 + skew_ms_ + world_.now; }
  int64_t steady_ms() override { return world_.now; }
  EventLoop::Ticket after(int64_t ms, std::function<void()> handler) override {
    auto ticket = std::make_shared<bool>();
    later(ms, [held = std::weak_ptr(ticket), handler = std::move(handler)] {
      if (!held.expired()) handler();
    });
    return ticket;
  }
  void later(int64_t ms, std::function<void()> handler) { world_.after(ms, guard(std::move(handler))); }

  template <class Handler>
  auto guard(Handler handler) -> decltype(std::function(handler)) {
    return [alive = std::weak_ptr(alive_), handler = std::move(handler)](auto... arguments) {
      if (!alive.expired()) handler(std::move(arguments)...);
    };
  }

 private:
  World& world_;
  int64_t skew_ms_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

/// It outlasts its process, but for the lazy writes that no commit has followed.
class Disk : public store::Store {
 public:
  explicit Disk(World& world) : world_(world) {}

  void write(store::Changes changes, Done done) override {
    if (world_.fault(2)) return done(fail(Status::failed, "the disk is full"));
    if (crashes && world_.fault(1)) throw Crash{};
    write_lazily(std::move(changes));
    flush();
    if (crashes && world_.fault(3)) throw Crash{};
    done({});
  }
  void write_lazily(store::Changes changes) override {
    std::move(changes.begin(), changes.end(), std::back_inserter(unsynced_));
  }

  Result<store::Rows> read(std::string_view kind, const store::Range& range) override {
    flush();
    const auto& table = tables_[std::string(kind)];
    store::Rows rows;
    if (range.backwards && !table.empty()) rows.emplace_back(*table.rbegin());
    for (auto row = table.lower_bound(range.from); !range.backwards && row != table.end() && rows.size() < range.limit;
         ++row)
      rows.emplace_back(*row);
    return rows;
  }

  void lose_power() { unsynced_.clear(); }
  bool crashes = false;

 private:
  void flush() {
    for (store::Change& change : std::exchange(unsynced_, {})) {
      if (change.value) tables_[change.kind][change.key] = *std::move(change.value);
      if (!change.value) tables_[change.kind].erase(change.key);
    }
  }

  World& world_;
  std::map<std::string, std::map<std::string, std::string>> tables_;
  store::Changes unsynced_;
};

}  // namespace berth::simulation
