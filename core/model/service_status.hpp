// SPDX-License-Identifier: Apache-2.0
// Services and their replicas, as they are shown.
#pragma once

#include "core/model/service_state.hpp"

namespace berth {

enum class ReplicaState { pending, starting, running, restarting, stopping, stopped, exited, failed, lost, unknown };
constexpr std::array<std::string_view, 10> names(ReplicaState /*tag*/) {
  return {"pending", "starting", "running", "restarting", "stopping", "stopped", "exited", "failed", "lost", "unknown"};
}

/// A row of `berth ps`.
struct ReplicaStatus {
  std::string project;
  std::string name;
  int replica = 1;
  std::string instance;
  ReplicaState state = ReplicaState::pending;
  Health health = Health::none;
  std::string reason;
  std::string backend;
  std::string node;
  std::string ip;
  int restarts = 0;
  std::optional<int> exit_code;
  std::string image;
  std::string revision;
  ServicePorts ports;
  Strings expose;
  StringMap labels;
  std::string decision;
  int reschedules = 0;
  std::string container;
  Strings addresses;     ///< `ip`, and any others.
  bool blocked = false;  ///< It cannot start just now, for its `reason`. It is not shown.

  /// Whether nothing of it runs, and nothing will unless somebody asks.
  [[nodiscard]] bool is_over() const { return state >= ReplicaState::stopped && state != ReplicaState::unknown; }

  void fields(auto& field) {
    BERTH_FIELDS(field.always, project, name, replica, instance, state, health, reason, backend, node, ip, restarts,
                 exit_code, image, revision, ports, expose, labels, decision, reschedules, container, addresses);
  }
};

/// How near a service is to what was asked for.
enum class Rollout { working, settled, failed };
constexpr std::array<std::string_view, 3> names(Rollout /*tag*/) { return {"working", "settled", "failed"}; }

struct ServiceStatus {
  std::string project;
  std::string name;
  std::string image;
  std::string digest;
  std::string backend;
  Rollout rollout = Rollout::settled;
  std::string reason;
  std::vector<ReplicaStatus> replicas;
  std::string change;  ///< As in its record.

  void fields(auto& field) {
    BERTH_FIELDS(field.always, project, name, image, digest, backend, rollout, reason, replicas, change);
  }
};

}  // namespace berth
