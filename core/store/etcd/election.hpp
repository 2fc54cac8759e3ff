// SPDX-License-Identifier: Apache-2.0
// Which controller leads. Each has a lease in etcd and a seat under it; the leader also holds one key more.
#pragma once

#include <atomic>
#include <condition_variable>
#include <thread>

#include "core/store/etcd/etcd_store.hpp"

namespace berth::store {

struct ElectionMember {
  std::string key;      ///< The controller's public key.
  std::string address;  ///< Where it answers the others, if it does.
  std::string lease;    ///< It differs in each life of a controller.

  bool operator==(const ElectionMember&) const = default;
  void fields(auto& field) {
    field.required("key", key);
    BERTH_FIELDS(field.always, address, lease);
  }
};

/// It stands for election on a thread of its own, and is elected at most once. Any thread.
class Election {
 public:
  /// They are called on the election's thread, and must not block.
  struct Handlers {
    std::function<void(LeaderLease)> elected;
    /// Only once etcd can be reached. Nothing more happens after it.
    std::function<void(const std::string& why)> deposed;
    std::function<void(const std::string& news)> report;
  };

  Election(Etcd& etcd, ElectionMember self, Handlers handlers);
  ~Election() { resign(); }

  /// Gives up the lease, so that another need not wait for it to run out.
  void resign();

  struct View {
    std::optional<ElectionMember> leader;  ///< The last that was seen.
    std::vector<ElectionMember> others;    ///< All but this one.
    std::optional<Error> outage;
  };
  [[nodiscard]] View view();
  /// For the leader: every other seat, asking etcd afresh.
  Result<std::vector<ElectionMember>> others_now();

 private:
  void run();
  Result<> take_seat();
  Result<> step();
  void depose(const std::string& why);
  void revoke(const std::string& lease);

  Etcd& etcd_;
  ElectionMember self_;
  Handlers handlers_;
  int64_t leader_lease_ = 0;  ///< The revision at which it took the leader's key.
  std::mutex mutex_;
  std::condition_variable wake_;
  View view_;
  std::shared_ptr<std::atomic<bool>> doubted_ = std::make_shared<std::atomic<bool>>(false);
  bool over_ = false;
  std::thread thread_;
};

}  // namespace berth::store
