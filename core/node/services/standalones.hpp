// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/node/services/launcher.hpp"

namespace berth::node {

/// What a standalone container has that a service has not: it is made without being started, it has its ports,
/// addresses and networks only while it runs, a start that fails is not tried again, and it may be removed when it
/// ends.
class Standalones {
 public:
  using Done = std::function<void(Result<>)>;
  /// Removes those of the volumes that nothing else uses, and then calls back on the loop's thread.
  using VolumeRemover = std::function<void(Strings keys, std::function<void()> done)>;

  Standalones(const NodeParts& parts, ServiceTable& services, Supervisor& supervisor, Launcher& launcher);
  void remove_volumes_with(VolumeRemover remover) { remove_volumes_ = std::move(remover); }

  /// Commits it with `changes`.
  Result<> create(const ServiceRecord& record, store::Changes changes);
  /// `done` hears when its program has been started, or why that failed. One that runs is stopped first.
  void start(policy::Service& service, Done done);
  /// It stays stopped, whatever its restart policy.
  void stop(policy::Service& service);
  /// Commits a changed record with `changes`, which is no reason to restart it.
  Result<> store(policy::Service& service, ServiceRecord record, store::Changes changes = {});

  // For the reconciler.
  /// Acts on what has become of it.
  void look_at(policy::Service& service);
  /// Gives it its ports and checks its networks, unless it has them.
  Result<> activate(policy::Service& service);
  /// Takes the next step of a removal whose instances are gone. Returns whether only its record is left.
  bool clear_away(policy::Service& service);

 private:
  struct Start {
    int64_t after_sequence = 0;  ///< That of the instance before.
    std::vector<Done> waiting;
  };

  void conclude_start(policy::Service& service);
  void let_addresses_go(policy::Service& service) const;
  void store_lazily(const policy::Service& service) const;

  const NodeParts& parts_;
  ServiceTable& services_;
  Supervisor& supervisor_;
  Launcher& launcher_;
  VolumeRemover remove_volumes_;
  // By key.
  std::map<std::string, Start> starts_;
  std::set<std::string> losing_volumes_;
};

}  // namespace berth::node
