// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <set>

#include "core/engine/service_api.hpp"

namespace berth::engine {

/// Tells when a stop, a start or a restart has happened, or that it is not going to.
class CommandWatch {
 public:
  /// Make it before the command is given.
  CommandWatch(ServiceApi& services, policy::Command what, ReplicaRef which);

  /// `affected` are the names of the service and of those that the command takes along.
  Result<bool> is_done(const Strings& affected);

 private:
  /// Returns what holds the service up, if anything does, and clears `done` unless it has got there.
  Result<std::optional<std::string>> look_at(const ServiceRecord& record, bool& done);
  /// Whether all that it needs is up, or still coming up, and some of that is the latter.
  bool is_in_line(const ServiceRecord& record);

  ServiceApi& services_;
  policy::Command what_;
  ReplicaRef which_;
  std::set<std::string> earlier_instances_;
  std::map<std::string, ServiceStatus> statuses_;  ///< The project's, by name.
  std::optional<Deadline> held_up_until_;
};

}  // namespace berth::engine
