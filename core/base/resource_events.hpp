// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/start.hpp>
#include <deque>
#include <mutex>

#include "support/files.hpp"

namespace berth {

/// Something that happened to a container, an image, a network or a volume. Types and actions have Docker's names.
struct ResourceEvent {
  std::string type;
  std::string action;
  std::string id;
  StringMap attributes;
  int64_t time_ns = 0;  ///< Since the Unix epoch. Each is later than the one before.
};

/// The latest events, and whoever waits for the next. Any thread.
class ResourceEvents {
 public:
  using Batch = std::deque<std::shared_ptr<const ResourceEvent>>;
  struct Listener {
    std::string id;  ///< Empty hears all.
    Flag ready;
    Batch unread;
    bool overrun = false;
  };

  /// With `since_ns`, it first gets those from then on that are still remembered.
  Result<std::shared_ptr<Listener>> listen(std::string id = {}, std::optional<int64_t> since_ns = {});
  /// Fails once a listener has fallen too far behind.
  Result<Batch> take(Listener& listener);
  void emit(ResourceEvent event);

 private:
  std::mutex mutex_;
  Batch latest_;
  std::vector<std::weak_ptr<Listener>> listeners_;
};

}  // namespace berth
