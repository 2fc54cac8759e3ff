// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/node/services/standalones.hpp"

namespace berth::node {

/// Carries out the planner's steps whenever something happens, and now and then besides.
class Reconciler {
 public:
  Reconciler(const NodeParts& parts, ServiceTable& services, Supervisor& supervisor, Launcher& launcher,
             Standalones& standalones)
      : parts_(parts), services_(services), supervisor_(supervisor), launcher_(launcher), standalones_(standalones) {}

  /// Has a pass go over the project soon, or with an empty name over all.
  void wake(const std::string& project);

 private:
  void pass();
  void reconcile(policy::Service& service);
  [[nodiscard]] policy::PlanContext context_of(const policy::Service& service) const;
  void take(policy::Service& service, const policy::Step& step);

  const NodeParts& parts_;
  ServiceTable& services_;
  Supervisor& supervisor_;
  Launcher& launcher_;
  Standalones& standalones_;
  std::set<std::string> woken_;
  Deadline rested_ = Deadline::in({});
  EventLoop::Ticket rest_;
  EventLoop::Ticket periodic_;
};

}  // namespace berth::node
