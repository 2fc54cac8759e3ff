// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <set>
#include <vector>

#include "core/base/event_loop.hpp"
#include "core/model/syntax/address.hpp"
#include "internal/worker_pool.hpp"

namespace berth::runtime {

/// Waits for the connections to instances that get no new ones. Use it on the loop's thread.
class Drains {
 public:
  explicit Drains(EventLoop& loop) : loop_(loop) {}

  struct Drain {
    Address address;
    Deadline earliest;  ///< For clients that looked it up just before it left the names.
    Deadline latest;
    std::function<bool()> worthwhile;  ///< The wait ends as soon as this does not hold.
    std::function<void()> done;
  };
  /// Dropping the ticket ends the wait, without `done`.
  [[nodiscard]] EventLoop::Ticket begin(Drain drain);

 private:
  void look();
  void conclude(const std::set<Address>& examined, const Result<std::set<Address>>& busy);

  EventLoop& loop_;
  std::vector<std::weak_ptr<Drain>> drains_;
  EventLoop::Ticket next_;  ///< Set for as long as there are any.
  WorkerPool worker_{1};    ///< Listing the kernel's connections takes long on a busy node.
};

}  // namespace berth::runtime
