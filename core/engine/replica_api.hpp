// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/engine/client.hpp"
#include "core/keeper/log_reader.hpp"
#include "core/model/protocol/requests.hpp"

namespace berth::engine {

/// One replica of a service, or with none all or any of them.
struct ReplicaRef {
  std::string project;
  std::string service;
  std::optional<int> replica;

  [[nodiscard]] bool covers(int number) const { return replica.value_or(number) == number; }
  [[nodiscard]] Error not_running() const {
    return fail(Status::conflict, "service ", service, " has no running replica", replica ? cat(' ', *replica) : "",
                "; see `berth ps`");
  }
};

struct LogOptions : keeper::LogStart {
  bool follow = false;
};

struct ReplicaStats : StatsReply {
  std::string project;
  std::string name;
  int replica = 1;
  std::string instance;
  std::string node;  ///< At a controller.

  void fields(auto& field) {
    StatsReply::fields(field);
    BERTH_FIELDS(field.always, project, name, replica, instance);
    field.optional("node", node);
  }
};

/// What goes on inside a service's containers.
class ReplicaApi {
 public:
  virtual ~ReplicaApi() = default;
  virtual Result<> logs(Client& client, const ReplicaRef& which, const LogOptions& request) = 0;
  /// Its streams are the client's, if that is duplex.
  virtual Result<ExecOutcome> exec(Client& client, const ReplicaRef& which, const ServiceExec& request) = 0;
  virtual Result<> attach(Client& client, const ReplicaRef& which, bool with_input) = 0;
  virtual Result<std::vector<ReplicaStats>> stats(const Caller& caller, const ReplicaRef& which) = 0;
};

}  // namespace berth::engine
