// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "plugins/docker/containers/pauses.hpp"
#include "plugins/docker/containers/roots.hpp"
#include "plugins/docker/containers/sessions.hpp"
#include "plugins/docker/files/root_files.hpp"
#include "plugins/docker/networks.hpp"
#include "plugins/docker/volumes.hpp"

namespace berth::docker {

struct ContainerParts {
  Host host;
  Engine& engine;
  Owner owner;
  InstanceFiles& files;
  Images& images;
  Volumes& volumes;
  Networks& networks;
  Sessions& sessions;
  Roots& roots;
  RootFiles& root_files;
  Pauses& pauses;
  bool local = false;
};

/// An instance's container, from create to remove. Any thread.
class Containers : ContainerParts {
 public:
  explicit Containers(ContainerParts parts) : ContainerParts(std::move(parts)) {}

  Result<StartReply> start(const Call& call, const StartRequest& request);
  Result<> stop(const StopRequest& request, const Deadline& deadline);
  Result<> destroy(const std::string& id, const Deadline& deadline);
  Result<ListReply> list(const Strings& ids, const Deadline& deadline);
  Result<PauseReply> pause(const PauseRequest& request, const Deadline& deadline);
  Result<PauseReply> unpause(const std::string& id, const Deadline& deadline);
  Result<> update(const UpdateRequest& request, const Deadline& deadline);
  Result<ProcessesReply> processes(const std::string& id, const Deadline& deadline);
  /// With `running`, one that is not is a conflict.
  Result<StreamTarget> target_of(const std::string& id, bool running, const Deadline& deadline);
  /// Removes containers that the engine made for a request which had been given up on.
  Result<> tidy(const Deadline& deadline);

 private:
  struct Attempt;

  /// One of that name that lacks our labels counts as absent.
  Result<Json> inspect(const std::string& id, const Deadline& deadline);
  Result<Json> inspect_running(const std::string& id, const Deadline& deadline);
  Result<std::optional<ListedInstance>> look_up(const std::string& id, const Deadline& deadline);
  /// Ends an instance whose container the engine has not started, though a request for that may be on its way.
  /// False if it came first.
  Result<bool> withdraw(const std::string& id, const Json& inspected, const Deadline& deadline);

  Result<Provisions> provide(const Call& call, const StartRequest& request);
  Result<> seed_binds(const StartRequest& request, const std::string& image, const Deadline& deadline);
  Result<> create(Attempt& attempt);
  /// Gives a container that has run the limits and the environment of this run.
  Result<> renew(Attempt& attempt, const Json& inspected);
  Result<> set_limits(const Json& inspected, const std::string& container, const Sandbox& limits,
                      const Deadline& deadline);
  Result<> launch(Attempt& attempt);
  Result<> start_directly(Attempt& attempt);
  Result<> start_through_init(Attempt& attempt);

  std::timed_mutex seeding_;
};

}  // namespace berth::docker
