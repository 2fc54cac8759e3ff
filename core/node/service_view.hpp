// What follows from the services' state: their status, the firewall, and the names. All of it is pure.
#pragma once

#include "core/dns/mesh_view.hpp"
#include "core/network/firewall.hpp"
#include "core/node/planner.hpp"
#include "core/runtime/address_book.hpp"

namespace berth {

struct Service {
  ServiceRecord record;
  std::vector<Replica> replicas;
  std::string blocked_by;
  std::optional<Error> obstacle;  ///< Why its last launch did not get as far as a start.
  Assignments assignments;        ///< If a controller places it. The record is then derived from these, and not stored.

  [[nodiscard]] bool placed() const { return !assignments.empty(); }
  /// The current version, unless another has that revision.
  [[nodiscard]] const Version& version(const std::string& revision) const;
};
using ServiceMap = std::map<std::string, Service>;

struct ServiceStatus {
  std::string project;
  std::string name;
  std::string image;
  std::string digest;
  std::string backend;
  Rollout rollout = Rollout::settled;
  std::string reason;
  std::vector<ReplicaStatus> replicas;

  /// The worst verdict stands, with the first reason for it.
  void judge(Rollout verdict, const std::string& why);

  void fields(auto& field) {
    field.always("project", project);
    field.always("name", name);
    field.always("image", image);
    field.always("digest", digest);
    field.always("backend", backend);
    field.always("rollout", rollout);
    field.always("reason", reason);
    field.always("replicas", replicas);
  }
};

/// By a replica's address, a port of the node that it was refused.
using RefusedPorts = std::map<std::string, uint16_t>;

ServiceStatus status_of(const Service& service, const std::string& node, int64_t now_ms,
                        const RefusedPorts& refused = {});

/// One for each assignment, but none for one that is unloaded and has no instance left.
std::vector<AssignmentReport> reports_of(const Service& service, const std::string& node, int64_t now_ms,
                                         const RefusedPorts& refused = {});

/// The networks of a version of a service, by their node-wide keys.
std::map<std::string, Membership> networks_of(const std::string& project, const ReplicaSpec& spec);

/// Whether any replica is ready for traffic, on this node or another.
bool is_served(const Service& service, const MeshView& mesh);

FirewallState firewall_for(const ServiceMap& services, const MeshView& mesh, const OwnedAddresses& owned);
/// Without the node's own settings.
NameTable names_for(const ServiceMap& services, const MeshView& mesh);

/// A replica that has an address, and is neither ended nor told to stop.
struct Resident {
  int replica = 1;
  std::string address;
  std::string container;
  std::string hostname;
  bool ready = false;
  bool serving = false;
};
/// What a service and these replicas of it are called on one of its networks. `ready_slots` are the numbers of its
/// replicas that have a ready container anywhere.
NameEntry name_entry(const ServiceRecord& record, const std::string& network, const Membership& membership,
                     std::span<const Resident> residents, const std::set<int>& ready_slots);

}  // namespace berth
