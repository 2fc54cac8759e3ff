// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "core/store/etcd/etcd.hpp"

namespace berth::store {

/// Fails, with the cause and the remedy, if etcd cannot be used or has raised an alarm.
Result<> check_etcd(Etcd& etcd);

/// Watches etcd's size and alarms, and compacts its history, on a thread of its own. Any thread.
class EtcdUpkeep {
 public:
  explicit EtcdUpkeep(Etcd& etcd) : etcd_(etcd), thread_([this](const std::stop_token& stop) { run(stop); }) {}

  /// As it was a moment ago.
  StoreHealth health();

 private:
  void run(const std::stop_token& stop);
  StoreHealth look();
  void compact(int64_t revision);

  Etcd& etcd_;
  int64_t compacted_ = 0;
  std::deque<std::pair<Deadline, int64_t>> marks_;  ///< When the history before each revision may go.
  std::string compaction_failure_;
  std::mutex mutex_;
  StoreHealth health_;
  std::jthread thread_;
};

}  // namespace berth::store
