// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <atomic>
#include <berth/start.hpp>
#include <functional>

namespace berth::runtime {

/// The volumes of a launch, for as long as any copy of this is held. By then they are an instance's, or nobody's.
struct VolumeClaim {
  Strings volumes;
  Strings written;  ///< Empty while a lock could still hold it back.
};

/// Keeps launches apart from the removal, import and export of their volumes. A volume is named by its key. Use it on
/// the loop's thread.
class VolumeLocks {
 public:
  using Claim = std::shared_ptr<VolumeClaim>;
  using WriteFlag = std::shared_ptr<std::atomic<bool>>;

  Claim claim(Strings volumes);
  /// Calls `launch`, perhaps at once, when no lock holds back any of the claim's volumes.
  void when_free(const Claim& claim, Strings written, const std::function<void()>& launch);
  [[nodiscard]] bool is_claimed(const std::string& volume) const;
  /// Whether a launch that writes to it has got past the locks, and is not yet an instance.
  [[nodiscard]] bool has_writer_on_its_way(const std::string& volume) const;

  /// Takes all or none. An instance's id may be locked too, by whoever pauses it.
  bool try_lock(const Strings& keys);
  void unlock(const std::string& key);
  /// Keeps the lock, but lets launches pass. The flag is set when one that writes does.
  WriteFlag watch_only(const std::string& volume);

 private:
  [[nodiscard]] bool any_claim_has(Strings VolumeClaim::*list, const std::string& volume) const;
  void wake();

  std::vector<std::weak_ptr<VolumeClaim>> claims_;
  std::map<std::string, WriteFlag> locks_;  ///< Null for one that holds launches back.
  std::vector<std::function<void()>> waiting_;
};

}  // namespace berth::runtime
