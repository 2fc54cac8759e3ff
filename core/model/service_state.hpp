// SPDX-License-Identifier: Apache-2.0
// Services and their replicas, as a node stores them.
#pragma once

#include "core/model/service.hpp"

namespace berth {

/// What a backend is told when it does a service's networking itself.
struct OwnNetworking {
  std::vector<Port> ports;
  std::vector<OwnNetwork> networks;

  /// Whether only one instance at a time can have these.
  [[nodiscard]] bool has_fixed_port() const {
    return std::ranges::any_of(ports, [](const Port& it) { return it.published != 0 && it.published_last == 0; });
  }
  bool operator==(const OwnNetworking&) const = default;
  void fields(auto& field) { BERTH_FIELDS(field.optional, ports, networks); }
};

/// One version of a service's replicas, with its image and backend pinned.
struct Version {
  std::string revision;  ///< Equal revisions make equal replicas.
  ReplicaSpec spec;
  ImageId image;
  std::string backend;
  std::optional<OwnNetworking> own_networking;  ///< Off berth's network, ports and names are part of each replica.
  /// What a controller knows of the image.
  std::string platform;
  bool own_volumes = false;  ///< Each replica has some that no other mounts.
  /// Once it has been replaced: the ports that it had, and that its replicas keep.
  std::optional<ServicePorts> ports;

  void fields(auto& field) {
    field.optional("own_networking", own_networking);
    BERTH_FIELDS(field.required, revision, spec, image, backend);
    BERTH_FIELDS(field.optional, platform, own_volumes, ports);
  }
};

/// Replicas from this number on were added together. The tag keeps their anonymous volumes apart from those that
/// earlier replicas of the same numbers left behind.
struct VolumeTag {
  int from = 1;
  std::string tag;

  void fields(auto& field) { BERTH_FIELDS(field.required, from, tag); }
};

/// A restart, which takes a service's replicas a few at a time. They are given by number.
struct RollingRestart {
  std::vector<int> waiting;
  std::vector<int> under_way;
  std::string failure;  ///< Why the last one left out those that were still waiting.

  [[nodiscard]] bool active() const { return !waiting.empty() || !under_way.empty(); }
  [[nodiscard]] bool empty() const { return !active() && failure.empty(); }
  bool operator==(const RollingRestart&) const = default;
  void fields(auto& field) { BERTH_FIELDS(field.optional, waiting, under_way, failure); }
};

/// The project of the containers that belong to no service. No file and no token can have this name.
inline constexpr std::string_view standalone_project = "_docker";

/// A container that was made by itself, and not as a replica, is kept as a service of one. The service's name is the
/// container's id, and its policy has the container's name. This is the rest.
struct Standalone {
  int64_t created_ms = 0;
  bool named = false;   ///< Its name was chosen, so a later container of that name takes its place.
  bool active = false;  ///< It runs or is about to, and so has its ports and its networks.
  bool auto_remove = false;
  bool stdin_once = false;      ///< Its input ends when that of the first attached client does.
  Strings anonymous_volumes;    ///< Their keys.
  bool remove_volumes = false;  ///< Those go with it.
  StringMap legacy_links;       ///< From an alias to a container's id, on the built-in network.
  std::string start_error;      ///< Why it last did not get as far as a start.
  RawJson settings;             ///< What its client said, in the client's own terms. It is only ever shown.

  void fields(auto& field) {
    BERTH_FIELDS(field.optional, created_ms, named, active, auto_remove, stdin_once, anonymous_volumes, remove_volumes,
                 legacy_links, start_error, settings);
  }
};

struct ServiceRecord {
  static constexpr std::string_view kind = record_kinds::service;

  std::string project;
  std::string name;
  ServicePolicy policy;
  Version current;
  std::optional<Version> previous;  ///< The last that worked, until every replica of the current one has.
  std::string halted;               ///< Why the update from `previous` stopped.
  ServicePorts published;           ///< The policy's ports, with the node's choices made.
  std::vector<int> stopped;         ///< Replicas that a user has stopped.
  bool removing = false;
  Strings adopt_from;                  ///< At a controller, the nodes that still run it as their own.
  std::vector<VolumeTag> volume_tags;  ///< Rising.
  std::string stopped_in_boot;         ///< On a node, the boot in which `stopped` last grew.
  bool restart_owed = false;           ///< It is to restart once a dependency has been updated or restarted.
  RollingRestart restart;
  bool data_changed = false;  ///< A version after `previous` has run, and could write to what that one mounts.
  std::string change;         ///< The id of the apply that last changed it.
  std::optional<Standalone> standalone;

  [[nodiscard]] std::string key() const { return cat(project, '/', name); }
  [[nodiscard]] const std::string& shown_name() const { return standalone ? policy.container_name : name; }
  [[nodiscard]] bool is_called(const std::string& text) const { return text == name || text == shown_name(); }
  [[nodiscard]] std::string volume_tag(int replica) const {
    const auto covers = [replica](const VolumeTag& it) { return it.from <= replica; };
    const auto found = std::find_if(volume_tags.rbegin(), volume_tags.rend(), covers);
    return found != volume_tags.rend() ? found->tag : "";
  }

  void fields(auto& field) {
    BERTH_FIELDS(field.required, project, name, policy, current);
    BERTH_FIELDS(field.optional, previous, halted, published, stopped, removing, adopt_from, volume_tags,
                 stopped_in_boot, restart_owed, restart, data_changed, change, standalone);
  }
};

enum class Health { none, starting, healthy, unhealthy };
constexpr std::array<std::string_view, 4> names(Health /*tag*/) { return {"none", "starting", "healthy", "unhealthy"}; }

/// Where a link stands in the firewall.
struct LinkGroup {
  uint32_t id = 0;
  Strings networks;      ///< PROJECT/NAME, or /NAME for a shared one.
  bool shut_in = false;  ///< All of them are internal.
  bool host_access = false;

  bool operator==(const LinkGroup&) const = default;
  void fields(auto& field) {
    BERTH_FIELDS(field.required, id, networks);
    BERTH_FIELDS(field.optional, shut_in, host_access);
  }
};

/// The newest instance of one of a replica's containers. It outlasts the instance, to keep its exit and its log, until
/// another takes its place.
struct ReplicaRecord {
  static constexpr std::string_view kind = record_kinds::replica;

  std::string instance;
  std::string service;  ///< A ServiceRecord's key.
  int replica = 1;
  int64_t sequence = 0;  ///< Rises with each instance of the service.
  std::string revision;
  std::string backend;
  std::string address;
  NetworkStatus own;
  LinkGroup group;
  ExecRequest exec;  ///< Its user, folder and environment.
  std::optional<HealthCheck> healthcheck;
  bool has_volumes = false;
  bool exclusive = false;  ///< It holds something that its replacement needs, so it must stop first.
  int restarts = 0;
  int failures = 0;  ///< Short lives in a row before this one.
  Strings earlier;   ///< The instances before it whose logs are kept, oldest first.
  int64_t started_ms = 0;
  Health health = Health::none;
  bool proven = false;     ///< It has been healthy, or without a check has stayed up for a moment.
  bool dismissed = false;  ///< It was told to stop, so its end is no failure.
  bool unwatched = false;  ///< It ended while its state was unknown, as when its machine or engine went down.
  std::optional<ExitRecord> exit;
  std::string decision;  ///< If a controller placed it.
  int round = 0;         ///< Of that decision.
  std::string container;
  std::string hostname;
  std::string volume_tag;       ///< Part of the names of its anonymous volumes, which it hands to its replacement.
  bool fresh_root = false;      ///< Its backend cannot keep a root.
  bool replaces = false;        ///< Its container has come in place of another.
  bool address_reused = false;  ///< Clients may know its address from an earlier container. Cleared once it is proven.
  int64_t proven_ms = 0;        ///< When it was proven, if it replaces another.
  bool unconfirmed = false;     ///< Its container has yet to pass a check that was not an early one.
  bool hooks_due = false;       ///< Its post_start hooks have yet to finish.
  std::string hook_error;
  std::vector<Hook> pre_stop;  ///< Its version may be off the record by the time that it stops.
  Strings lenders;             ///< The instances whose namespaces it shares.
  bool rejoining = false;      ///< It was restarted while others served, and has to prove itself again.
  bool shut_down = false;      ///< It was stopped because its machine was going down, so its end is no failure.
  LinkAddresses addresses;     ///< All, unless it has only `address` and that is of the node's subnet.
  bool paused = false;         ///< By a user.

  [[nodiscard]] LinkAddresses all_addresses() const { return spelt_out(address, addresses); }
  [[nodiscard]] Strings logs() const {
    Strings all = earlier;
    all.push_back(instance);
    return all;
  }

  void fields(auto& field) {
    BERTH_FIELDS(field.required, instance, service, replica, sequence, revision, backend);
    field.optional("address", address);
    field.always("own", own);
    BERTH_FIELDS(field.required, group, exec);
    BERTH_FIELDS(field.optional, healthcheck, has_volumes, exclusive, restarts, failures, earlier, started_ms, health,
                 proven, dismissed, unwatched, exit, decision, round, container, hostname, volume_tag, fresh_root,
                 replaces, address_reused, proven_ms, unconfirmed, hooks_due, hook_error, pre_stop, lenders, rejoining,
                 shut_down, addresses, paused);
  }
};

}  // namespace berth
