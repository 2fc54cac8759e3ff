// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/node/node.hpp"

namespace berth::node {

/// Stops a node's workloads because its machine is going down: in each project the jobs first, and then each service
/// after those that depend on it. The node must have been started with `shutting_down`. For the loop's thread.
class Shutdown {
 public:
  /// `done` fails if a backend could not say that one had ended.
  Shutdown(Node& node, std::function<void(Result<>)> done) : node_(node), done_(std::move(done)) { advance(); }

 private:
  void advance();
  /// Returns the projects that still have some.
  std::set<std::string> stop_jobs();
  /// Returns whether any replica has yet to end.
  bool stop_services(const std::set<std::string>& projects_with_jobs);

  Node& node_;
  std::function<void(Result<>)> done_;
  /// A pre_stop hook runs only in a replica that is known to be running, so backends get a moment to say.
  Deadline adopted_ = Deadline::in(std::chrono::seconds(3));
  std::set<std::string> stopped_jobs_;
  std::set<std::string> abandoned_;
  EventLoop::Ticket timer_;
};

}  // namespace berth::node
