// SPDX-License-Identifier: Apache-2.0
// What builds leave for later ones: the outcomes of steps, the files of contexts, and the folders of cache mounts.
#pragma once

#include "core/build/dockerfile/plan.hpp"
#include "core/build/snapshots.hpp"
#include "internal/worker_pool.hpp"

namespace berth::build {

/// Stored only once its snapshot is on the disk.
struct CachedStep {
  static constexpr std::string_view kind = record_kinds::build_step;

  std::string key;
  std::string snapshot;
  int64_t created_ms = 0;
  int64_t used_ms = 0;

  void fields(auto& field) { BERTH_FIELDS(field.required, key, snapshot, created_ms, used_ms); }
};

struct StepOutcome {
  Snapshot snapshot;
  int64_t created_ms = 0;
};

/// Any thread. What was used longest ago goes first.
class Cache {
 public:
  Cache(images::Images& images, store::Store& store, std::string folder, int64_t most_bytes)
      : images_(images), store_(store), folder_(std::move(folder)), most_bytes_(most_bytes) {}

  /// Before any image can be collected.
  Result<> load();

  std::optional<StepOutcome> find(const std::string& key);
  void put(const std::string& key, const StepOutcome& outcome);

  /// A name that is held, with the path of the folder of that name.
  using Claim = std::shared_ptr<const std::string>;
  /// The name must be a digest. One that is to be its `own` gets another folder while this one is held. The folder is
  /// not made, and is not removed while it is held.
  Result<Claim> claim(const std::string& name, Sharing sharing, const Deadline& deadline);

  /// Removes that folder and its private copies, but for those that are held.
  void empty(const std::string& name);

  /// Layers that a named image has too take no room of their own.
  BuildCacheUse use();
  /// Removes what was last used before that time, and then as much as brings it down to `kept_bytes`. Returns that.
  Result<BuildCacheUse> prune(int64_t before_ms, int64_t kept_bytes);
  /// Brings it within its bound, on another thread.
  void trim_soon();

 private:
  struct Entry {
    CachedStep record;
    images::ImageLease lease;
  };
  /// A step or a folder, and the paths that it keeps on the disk.
  struct Item {
    int64_t used_ms = 0;
    std::string name;
    bool is_folder = false;
    Strings paths;
  };

  Claim try_claim(const std::string& name, bool is_shared);
  /// These three need `pruning_`.
  std::vector<Item> oldest_first();
  int64_t bytes_at(const std::string& path, int64_t version);
  bool drop(const Item& item);

  images::Images& images_;
  store::Store& store_;
  const std::string folder_;
  const int64_t most_bytes_;
  std::mutex pruning_;
  std::map<std::string, std::pair<int64_t, int64_t>> sizes_;  ///< By path: when it was last used, and its bytes.
  std::mutex mutex_;                                          ///< For what follows.
  std::map<std::string, Entry> entries_;
  std::map<std::string, int> claims_;  ///< How many share each, or -1.
  bool has_garbage_ = false;
  WorkerPool trimmer_{1};
};

}  // namespace berth::build
