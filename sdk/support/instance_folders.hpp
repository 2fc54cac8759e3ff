// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/start.hpp>
#include <ctime>
#include <deque>
#include <mutex>

namespace berth {

/// Up to 64 of a-z, 0-9 and '-', which makes it safe in a path or a URL.
bool is_instance_id(std::string_view text);

/// A folder for each instance, and the memory of those that are gone: what makes an id run at most once. It remembers
/// the last few hundred that were claimed, and for a day any that was spent first. Any thread.
class InstanceFolders {
 public:
  explicit InstanceFolders(std::string root) : root_(std::move(root)) {}

  Result<> open();
  [[nodiscard]] std::string folder_of(const std::string& id) const { return cat(root_, "/live/", id); }
  /// Those that are claimed and not yet removed.
  [[nodiscard]] Result<Strings> ids() const;

  /// Makes its folder. False if the id was claimed before, or has a tombstone.
  Result<bool> claim(const std::string& id) const;
  /// Leaves its tombstone. From now on it cannot be claimed.
  Result<> spend(const std::string& id) const;
  [[nodiscard]] bool is_spent(const std::string& id) const;
  /// Leaves its tombstone too.
  Result<> remove(const std::string& id) const;

 private:
  [[nodiscard]] std::string tombstone_of(const std::string& id) const { return cat(root_, "/spent/", id); }
  /// Needs the mutex.
  void forget_old_tombstones() const;

  std::string root_;
  mutable std::mutex mutex_;
  // The ids that have a tombstone, oldest first.
  mutable std::deque<std::string> claimed_;
  mutable std::deque<std::pair<std::time_t, std::string>> unclaimed_;
};

}  // namespace berth
