// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/node/parts.hpp"

namespace berth::node {

/// A node's services in memory, with the images that they need. Use it, and all else in this folder, on the loop's
/// thread.
class ServiceTable {
 public:
  /// `woken` hears of each project whose plan may have changed, or with an empty name of all.
  ServiceTable(const NodeParts& parts, std::function<void(const std::string&)> woken)
      : parts_(parts), woken_(std::move(woken)) {}

  policy::ServiceMap& all() { return services_; }
  [[nodiscard]] const policy::ServiceMap& all() const { return services_; }
  policy::Service& at(const std::string& key) { return services_.at(key); }
  /// Null if it has been forgotten.
  policy::Replica* replica(const std::string& key, const std::string& instance);

  /// It has a new record or a new assignment, so whatever held it back is tried again.
  void changed(policy::Service& service);
  /// After its versions have changed.
  void lease_images(const policy::Service& service);
  void erase(const std::string& key);

  /// `handler` hears at once when a standalone container has started or ended, or cannot be launched.
  void on_standalone_news(std::function<void(policy::Service&)> handler) { standalone_news_ = std::move(handler); }
  /// Tells listeners what has happened to the replica's container, in Docker's word for it.
  void announce(const ServiceRecord& record, const ReplicaRecord& replica, std::string action, StringMap more = {});
  /// Likewise for a standalone container, which may have no replica.
  void announce(const ServiceRecord& record, std::string action, StringMap more = {}) {
    announce(record, {.container = record.name}, std::move(action), std::move(more));
  }
  /// Something has happened to one of its replicas.
  void noticed(policy::Service& service);

  void wake(const std::string& project);
  void wake_after(const policy::Service& service, int64_t ms);
  /// Notes why it cannot launch, and keeps it from trying for a moment.
  void hold_off(const std::string& key, const Error& why);
  [[nodiscard]] bool is_held_off(const std::string& key) { return held_[key].retry != nullptr; }

 private:
  struct Held {
    std::vector<images::ImageLease> images;
    EventLoop::Ticket retry;
    EventLoop::Ticket alarm;
  };

  const NodeParts& parts_;
  std::function<void(const std::string&)> woken_;
  std::function<void(policy::Service&)> standalone_news_;
  policy::ServiceMap services_;
  std::map<std::string, Held> held_;
};

}  // namespace berth::node
