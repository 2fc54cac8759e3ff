// SPDX-License-Identifier: Apache-2.0
#include <csignal>

#include "core/base/log.hpp"
#include "core/node/engine/containers/changes.hpp"
#include "core/node/engine/containers/creation.hpp"
#include "core/node/engine/node_engine.hpp"
#include "core/policy/services/containers.hpp"
#include "internal/worker_pool.hpp"

namespace berth::node {
namespace {

using namespace std::chrono_literals;

class NodeContainers : public engine::ContainerApi {
 public:
  NodeContainers(engine::Engine& engine, Node& node) : engine_(engine), node_(node) {
    node.services().standalones().remove_volumes_with([this](Strings keys, std::function<void()> done) {
      volume_remover_.submit([this, keys = std::move(keys), done = std::move(done)] {
        if (const auto removed = engine_.volumes->remove_unused(std::string(default_project), keys); !removed)
          log::warning("a removed container's anonymous volumes stay: ", removed.error().message);
        node_.loop().post(done);
      });
    });
  }

  std::vector<engine::Container> list() override {
    return node_.ask([this] {
      std::vector<engine::Container> all;
      for (const ContainerPlace& place : all_containers(node_)) all.push_back(describe(node_, place));
      return all;
    });
  }

  Result<engine::Container> find(const std::string& text) override {
    return node_.ask(
        [&]() -> Result<engine::Container> { return describe(node_, BERTH_TRY(locate_by_text(node_, text))); });
  }

  engine::ContainerDefaults defaults() override {
    return node_.ask([&] {
      return engine::ContainerDefaults{node_.parts().network.subnet(), node_.parts().network.subnet6()};
    });
  }

  std::string default_backend() override { return node_.choose_backend({}).value_or({}).name; }

  Result<std::string> create(engine::NewContainer container) override {
    return create_container(node_, std::move(container));
  }

  Result<bool> start(const engine::Client& client, const std::string& id) override {
    return begin_run(client, id, std::nullopt);
  }

  Result<> restart(const engine::Client& client, const std::string& id, const policy::StopOptions& options) override {
    BERTH_TRY(begin_run(client, id, options));
    return node_.ask([&]() -> Result<> {
      if (const auto place = locate(node_, id)) place->announce(node_, "restart");
      return {};
    });
  }

  Result<bool> stop(const engine::Client& client, const std::string& id, const policy::StopOptions& options) override {
    ContainerWatch watch = BERTH_TRY(ContainerWatch::begin(node_, id));
    const auto instance = BERTH_TRY(node_.ask([&] { return begin_stop(id, options); }));
    if (!instance) return false;
    while (BERTH_TRY(node_.ask([&] { return is_live(id, *instance); }))) BERTH_TRY(watch.next(client));
    BERTH_TRY(node_.parts().store.commit({}));
    return true;
  }

  Result<> kill(const engine::Client& client, const std::string& id, int signal) override {
    const ReplicaRecord running = BERTH_TRY(node_.ask([&]() -> Result<ReplicaRecord> {
      const ContainerPlace place =
          BERTH_TRY(locate_running(node_, id, operations::stop.name).within("cannot kill container"));
      if (signal == SIGKILL) return *place.replica;
      place.replica->told_to_end |=
          place.service.record.standalone && signal == node_.instances().stop_signal_of(place.replica->instance);
      place.announce(node_, "kill", {{"signal", cat(signal)}});
      return *place.replica;
    }));
    if (signal == SIGKILL) {
      BERTH_TRY(stop(client, id, {SIGKILL}));
    } else {
      BERTH_TRY(node_.call_backend(running.backend, operations::stop, " signal " + running.instance,
                                   {running.instance, signal}, 10s));
    }
    return {};
  }

  Result<> pause(const std::string& id, bool paused) override {
    const std::lock_guard lock(changing_);
    const ReplicaRecord running = BERTH_TRY(node_.ask([&]() -> Result<ReplicaRecord> {
      const ContainerPlace place = BERTH_TRY(locate_running(node_, id, operations::pause.name));
      if (place.replica->paused == paused)
        return fail(Status::conflict, "container ", policy::long_id(id),
                    paused ? " is already paused" : " is not paused");
      return *place.replica;
    }));
    const std::string& instance = running.instance;
    const auto done = paused ? node_.call_backend(running.backend, operations::pause, instance, {instance}, 30s)
                             : node_.call_backend(running.backend, operations::unpause, instance, {instance}, 30s);
    if (!done && !contains(std::array{Status::cancelled, Status::not_found, Status::conflict}, done.error().status))
      return done.error();
    return node_.ask([&]() -> Result<> {
      policy::Replica* replica = node_.services().table().replica(running.service, instance);
      if (!done || replica == nullptr || !replica->live())
        return fail(Status::conflict, "the container has just ended");
      node_.services().supervisor().set_paused(node_.services().table().at(running.service), *replica, paused);
      return node_.parts().store.commit({store::Change::put<ReplicaRecord>(instance, *replica)});
    });
  }

  Result<> remove(const engine::Client& client, const std::string& id, bool force, bool with_volumes) override {
    ContainerWatch watch = BERTH_TRY(ContainerWatch::begin(node_, id));
    const std::string instance = BERTH_TRY(node_.ask([&] { return begin_removal(id, force, with_volumes); }));
    for (const Deadline deadline = Deadline::in(runtime::destroy_time); exists(id);) {
      BERTH_TRY(node_.ask([&] { return node_.instances().is_going(instance); }));
      if (deadline.passed())
        return fail(Status::timed_out, "the container's backend has yet to remove it; the node keeps trying");
      BERTH_TRY(watch.next(client));
    }
    return {};
  }

  Result<> update(const std::string& id, const Edit& edit) override {
    const std::lock_guard lock(changing_);
    return update_container(node_, id, edit);
  }

  Result<> connect(const std::string& id, const NetworkRecord& network, const Membership& membership,
                   const Edit& edit) override {
    const std::lock_guard lock(changing_);
    return change_network(node_, id, network, membership, edit);
  }

  Result<> disconnect(const std::string& id, const NetworkRecord& network, const Edit& edit) override {
    const std::lock_guard lock(changing_);
    return change_network(node_, id, network, std::nullopt, edit);
  }

  Result<int> wait(const engine::Client& client, const std::string& id, Awaited awaited,
                   const std::function<Result<>()>& begun) override {
    // Together, so that each exit is either in the first look or among the events.
    int code = 0;
    bool at_rest = false;
    const auto look = [&]() -> Result<> {
      const ContainerPlace place = BERTH_TRY(locate(node_, id));
      const policy::Replica* last = place.replica;
      const auto& standalone = place.service.record.standalone;
      // One that is being removed may have lost its last run by now.
      if (last != nullptr || !place.service.record.removing || code == 0)
        code = policy::exit_code_of(standalone, last != nullptr ? last->exit : std::nullopt);
      at_rest = (last == nullptr || !last->live()) && (!standalone || !standalone->active);
      return {};
    };
    ContainerWatch watch = BERTH_TRY(node_.ask([&]() -> Result<ContainerWatch> {
      BERTH_TRY(look());
      return ContainerWatch::begin(node_, id);
    }));
    BERTH_TRY(begun());
    while (awaited != Awaited::not_running || !at_rest) {
      for (const auto& event : BERTH_TRY(watch.next(client))) {
        if (event->action == "die") code = parse_integer<int>(event->attributes.at("exitCode")).value_or(0);
        if (event->action == "destroy" || (event->action == "die" && awaited != Awaited::removed)) return code;
      }
      (void)node_.ask(look);
    }
    return code;
  }

  Result<engine::ContainerUsage> usage(const std::string& id) override {
    engine::ContainerUsage usage;
    const ReplicaRecord running = BERTH_TRY(node_.ask([&]() -> Result<ReplicaRecord> {
      const ContainerPlace place = BERTH_TRY(locate_running(node_, id, operations::stats.name));
      const int64_t limit = place.version().spec.memory_bytes;
      usage.memory_limit_bytes = limit > 0 ? limit : node_.services().capacity().memory_bytes;
      return *place.replica;
    }));
    static_cast<StatsReply&>(usage) =
        BERTH_TRY(node_.call_backend(running.backend, operations::stats, running.instance, {running.instance}, 10s));
    const auto address = Address::parse(running.address);
    if (const auto link = address ? network::traffic_of(*address) : std::nullopt) {
      std::tie(usage.received_bytes, usage.received_packets, usage.sent_bytes, usage.sent_packets) =
          std::tie(link->received_bytes, link->received_packets, link->sent_bytes, link->sent_packets);
    }
    return usage;
  }

  Result<std::vector<int>> processes(const std::string& id) override {
    const ReplicaRecord running = BERTH_TRY(node_.ask([&]() -> Result<ReplicaRecord> {
      return *BERTH_TRY(locate_running(node_, id, operations::processes.name)).replica;
    }));
    return BERTH_TRY(
               node_.call_backend(running.backend, operations::processes, running.instance, {running.instance}, 10s))
        .pids;
  }

 private:
  bool exists(const std::string& id) {
    return node_.ask([&] { return static_cast<bool>(locate(node_, id)); });
  }

  /// With `restart`, one that runs is stopped first.
  Result<bool> begin_run(const engine::Client& client, const std::string& id,
                         const std::optional<policy::StopOptions>& restart) {
    std::optional<engine::ReplicaRef> of_service;
    const bool started = BERTH_TRY(node_.await<Result<bool>>([&](const auto& done) {
      auto place = locate(node_, id);
      if (!place) return done(place.error());
      const ServiceRecord& record = place->service.record;
      if (place->is_running() && place->replica->paused && !restart)
        return done(fail(Status::conflict, "cannot start a paused container; unpause it instead"));
      if (place->is_running() && !place->replica->dismissed && !restart) return done(false);
      if (record.removing) return done(fail(Status::conflict, "the container is being removed, and cannot be started"));
      if (restart && place->replica != nullptr) place->replica->stop_options = *restart;
      if (!record.standalone) {
        of_service = {record.project, record.name, place->replica->replica};
        return done(true);
      }
      node_.services().standalones().start(
          place->service, [done](const Result<>& outcome) { done(outcome ? Result<bool>(true) : outcome.error()); });
    }));
    if (of_service)
      BERTH_TRY(
          engine_.services->command(client, restart ? policy::Command::restart : policy::Command::start, *of_service));
    return started;
  }

  // The rest is for the loop's thread.

  /// Returns the instance that has to end, which may be empty. Nothing if the container was at rest.
  Result<std::optional<std::string>> begin_stop(const std::string& id, const policy::StopOptions& options) {
    const ContainerPlace place = BERTH_TRY(locate(node_, id));
    const bool live = place.replica != nullptr && place.replica->live();
    const auto& standalone = place.service.record.standalone;
    const bool comes_back =
        standalone ? standalone->active : describe(node_, place).state == engine::ContainerState::restarting;
    if (!live && !comes_back) return std::nullopt;
    hasten_stop(place, options);
    if (place.service.record.standalone) {
      node_.services().standalones().stop(place.service);
    } else {
      BERTH_TRY(node_.services().command(policy::Command::stop, place.service, place.replica->replica));
    }
    if (!live) place.announce(node_, "stop");
    return live ? place.replica->instance : "";
  }

  /// A stop that is under way takes on the options too.
  void hasten_stop(const ContainerPlace& place, const policy::StopOptions& options) {
    if (place.replica == nullptr || !place.replica->live()) return;
    place.replica->stop_options = options;
    if (place.replica->dismissed)
      (void)node_.instances().stop(place.replica->instance, options.signal, options.grace_ms);
  }

  Result<bool> is_live(const std::string& id, const std::string& instance) {
    const auto place = locate(node_, id);
    if (!place || place->replica == nullptr || place->replica->instance != instance || !place->replica->live())
      return false;
    if (place->replica->unanswered) return fail(Status::unavailable, place->replica->doubt, "; the node keeps trying");
    return true;
  }

  /// Returns its last instance, if any.
  Result<std::string> begin_removal(const std::string& id, bool force, bool with_volumes) {
    const ContainerPlace place = BERTH_TRY(locate_standalone(node_, id, "removed"));
    ServiceRecord record = place.service.record;
    if (record.standalone->active && !force) {
      return fail(Status::conflict, "cannot remove container \"/", place.name(), "\": container is ",
                  place.is_running() ? name_of(describe(node_, place).state) : "restarting",
                  ": stop the container before removing it, or use force");
    }
    record.removing = true;
    record.standalone->remove_volumes = with_volumes;
    BERTH_TRY(node_.services().standalones().store(place.service, std::move(record)));
    hasten_stop(place, {SIGKILL});
    return place.replica != nullptr ? place.replica->instance : "";
  }

  engine::Engine& engine_;
  Node& node_;
  std::mutex changing_;
  WorkerPool volume_remover_{1};
};

}  // namespace

std::unique_ptr<engine::ContainerApi> make_container_api(engine::Engine& engine, Node& node) {
  return std::make_unique<NodeContainers>(engine, node);
}

}  // namespace berth::node
