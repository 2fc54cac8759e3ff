// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "core/base/clock.hpp"

namespace berth::images {

/// An image's content stays on disk for as long as a name points at it, or any copy of a lease on it is held. Leases
/// are not stored: whatever stores a record that needs an image takes its lease again when it loads that record.
using ImageLease = std::shared_ptr<const void>;

/// Any thread. It never waits for the disk, and a lease may outlive it.
class Leases {
 public:
  /// The image need not be here. Unless it `is_use`, its end is not noted.
  ImageLease take(const std::string& digest, bool is_use = true) {
    const std::lock_guard lock(mutex_);
    auto& released = released_ms_[digest];
    if (!released) released = std::make_shared<std::atomic<int64_t>>();
    return {released.get(), [released, is_use](const void* /*same*/) {
              if (is_use) *released = now_ms();
            }};
  }

  /// The digests that are leased now, or whose last lease ended at `since_ms` or later.
  std::set<std::string> held(int64_t since_ms = INT64_MAX) {
    const std::lock_guard lock(mutex_);
    std::set<std::string> digests;
    for (const auto& [digest, released] : released_ms_) {
      if (released.use_count() > 1 || *released >= since_ms) digests.insert(digest);
    }
    return digests;
  }

  /// When a lease on it last ended. Zero if none has.
  int64_t released_ms(const std::string& digest) {
    const std::lock_guard lock(mutex_);
    return released_ms_.contains(digest) ? released_ms_.at(digest)->load() : 0;
  }

  /// Forgets those that are neither leased nor among these.
  void forget_all_but(const std::set<std::string>& digests) {
    const std::lock_guard lock(mutex_);
    std::erase_if(released_ms_,
                  [&](const auto& it) { return it.second.use_count() == 1 && !digests.contains(it.first); });
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<std::atomic<int64_t>>> released_ms_;  ///< Each lease shares its digest's.
};

}  // namespace berth::images
