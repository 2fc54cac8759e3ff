// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <atomic>
#include <berth/fd.hpp>
#include <list>
#include <mutex>

namespace berth::container {

enum class RootUse {
  compare,  ///< Reads the writable layer, and mounts nothing of it.
  visit,    ///< Keeps the root mounted, even after its instance has gone.
  start,
  remove,
};

struct RootHold {
  RootHold(std::string held, RootUse purpose) : root(std::move(held)), use(purpose) {}

  std::string root;
  RootUse use;
  std::atomic<const char*> ended_by = nullptr;

  /// Fails once a start or a removal needs the root.
  Result<> check() const;
};

/// The calls that are using each lasting root. Those that cannot overlap take turns, and since a transfer goes at its
/// client's pace, a start or a removal ends one that is in its way. Any thread.
class RootHolds {
 public:
  /// It lasts until the last copy goes, which must be before this object does.
  Result<std::shared_ptr<const RootHold>> take(const std::string& root, RootUse use, const Deadline& deadline);

 private:
  /// Whether no earlier hold is in its way.
  bool has_turn(const RootHold& hold, bool is_impatient);

  std::mutex mutex_;
  std::list<RootHold> holds_;  ///< Oldest first.
};

}  // namespace berth::container
