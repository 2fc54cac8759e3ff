// SPDX-License-Identifier: Apache-2.0
// Lasting roots. Each is one container with the label berth.root, which the root's instances start one after another.
//
// Labels cannot change, so the container's name says whose it is: it has that of its instance, and once that one is
// destroyed a name that no instance can have. The engine stores a name together with the state, so the two agree after
// any crash. Requests name the container, and one that reaches the engine late therefore misses a later run.
#pragma once

#include "internal/container/root_holds.hpp"
#include "plugins/docker/containers/instance_files.hpp"

namespace berth::docker {

/// Any thread.
class Roots {
 public:
  Roots(Host host, Engine& engine, Owner owner, InstanceFiles& files, bool local)
      : host_(host), engine_(engine), owner_(std::move(owner)), files_(files), local_(local) {}

  /// Makes the root this instance's. It is a conflict while another has it.
  Result<> claim(const std::string& root, const std::string& id);
  /// Gives the instance the root's container, stopped, and says how it is. Null if it must make one from `config`:
  /// there is none, or the engine has tied it to other namespaces or mounts.
  Result<Json> hand_over(const std::string& root, const std::string& id, const Json& config, const Deadline& deadline);
  /// Stops the instance's container, and takes it from the instance.
  Result<> take_back(const std::string& id, const Deadline& deadline);
  /// After that, so that the container's files can be read while the instance's own are removed.
  void let_go(const std::string& id, const Json& inspected);

  Result<RootListReply> list(const Deadline& deadline);
  Result<> remove(const std::string& root, const Deadline& deadline);
  /// The engine's item for the container that has the root's files: one that has run, or else its draft, or null.
  Result<Json> container_of(const std::string& root, const Deadline& deadline);

  container::RootHolds holds;

 private:
  [[nodiscard]] Result<> check_free(const std::string& root) const;
  /// Of one root, or with an empty id of all.
  Result<Json> containers_of(const std::string& root, const Deadline& deadline);
  /// What the engine says of it once it has stopped.
  Result<Json> halt(const std::string& container, const Deadline& deadline);
  /// A time after every entry of a stopped container's log, and before those of its next run.
  Result<int64_t> end_of_log(const Json& inspected, const Deadline& deadline);
  Result<> discard_log(const std::string& container, const Deadline& deadline);

  Host host_;
  Engine& engine_;
  Owner owner_;
  InstanceFiles& files_;
  bool local_;
  std::mutex claiming_;
};

}  // namespace berth::docker
