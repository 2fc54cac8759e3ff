// SPDX-License-Identifier: Apache-2.0
// core/keeper: the daemon's side of the keepers, which hold each instance's output and exit while it is away.
#pragma once

#include <condition_variable>
#include <mutex>

#include "core/base/event_loop.hpp"
#include "core/keeper/protocol.hpp"
#include "support/instance_folders.hpp"

namespace berth::keeper {

struct KeeperSettings {
  std::string program;
  std::string folder;    ///< Of this backend's keepers.
  std::string log_root;  ///< An instance's log is the folder of its id in here.
  int64_t open_files = 0;
};

/// The keeper service of one backend. Any thread. It must outlive the loop's run.
class Keepers {
 public:
  /// `changed` is called on the loop's thread when an instance ends.
  Keepers(KeeperSettings settings, EventLoop& loop, std::function<void(const std::string& id)> changed)
      : settings_(std::move(settings)), loop_(loop), changed_(std::move(changed)) {}

  /// Finds the keepers of an earlier daemon again.
  Result<> recover();

  Result<ClaimReply> claim(const std::string& id);
  Result<SpawnReply> spawn(const SpawnRequest& request, const Deadline& deadline);
  Result<> fail_start(const FailRequest& request);
  Result<> stop(const StopRequest& request, const Deadline& deadline);
  Result<> attach(const AttachRequest& request, const Deadline& deadline);
  Result<> destroy(const std::string& id, const Deadline& deadline);
  Result<ProcessReply> process(const InstanceRef& instance, const Deadline& deadline);
  Result<SpawnReply> exec(const SpawnRequest& request, const Deadline& deadline);
  ListReply list(const Strings& ids);

 private:
  /// Claimed while all of these are unset.
  struct Entry {
    bool spawning = false;
    SharedFd connection;
    std::optional<ExitRecord> exit;
  };
  using Lock = std::unique_lock<std::mutex>;

  [[nodiscard]] std::string folder_of(const std::string& id) const { return folders_.folder_of(id); }
  [[nodiscard]] ExitRecord exit_left_behind(const std::string& id) const;
  /// An instance that is claimed, and no more. Needs `mutex_`.
  Result<Entry*> unstarted(const std::string& id);
  /// These two return a connection to a keeper that has its order.
  Result<SharedFd> keep_instance(const SpawnRequest& request, const SharedFd& spare, const Deadline& deadline);
  Result<SharedFd> keep_exec(const SpawnRequest& request, const Deadline& deadline);
  /// It ends, having started nothing, if the connection closes before it has a whole order.
  Result<SharedFd> start_keeper(const std::string& title, const std::optional<KeeperOrder>& order,
                                const Deadline& deadline);
  void watch(const std::string& id, const SharedFd& connection);
  void record_exit(const std::string& id, const ExitRecord& exit);
  /// Waits until the instance has gone or `is_ready` holds. Returns it, or null.
  Result<Entry*> await(Lock& lock, const std::string& id, const Deadline& deadline, bool (*is_ready)(const Entry&));

  const KeeperSettings settings_;
  InstanceFolders folders_{settings_.folder};
  EventLoop& loop_;
  const std::function<void(const std::string&)> changed_;
  std::mutex mutex_;
  std::condition_variable entry_changed_;
  std::map<std::string, Entry> entries_;
  SharedFd spare_;      ///< Started after a destroy, so that the next instance need not wait for a keeper to load.
  SharedFd last_exec_;  ///< Its keeper serves the next one too, if it is idle by then.
};

}  // namespace berth::keeper
