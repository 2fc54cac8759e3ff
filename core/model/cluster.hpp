// SPDX-License-Identifier: Apache-2.0
// What a controller stores, besides services and jobs.
#pragma once

#include "core/model/assignment.hpp"
#include "core/model/node_info.hpp"

namespace berth {

struct NodeRecord {
  static constexpr std::string_view kind = record_kinds::node;

  std::string id;
  std::string key;      ///< The tier is this key's, and not the address's.
  std::string address;  ///< Empty once another key has been pinned there.
  Tier tier = Tier::discovered;
  Origin origin = Origin::added;
  bool draining = false;
  std::optional<NodeInfo> info;  ///< The last that it gave.
  std::string host;              ///< The IPv4 address at which it last answered.
  std::string subnet;            ///< The one that is kept for it.

  void fields(auto& field) {
    field.required("id", id);
    BERTH_FIELDS(field.optional, key, address);
    BERTH_FIELDS(field.required, tier, origin);
    field.optional("draining", draining);
    field.optional("facts", info);
    BERTH_FIELDS(field.optional, host, subnet);
  }
};

/// That of a node which was removed. Clients may still know addresses in it, so another node gets it only last.
struct RetiredSubnet {
  static constexpr std::string_view kind = record_kinds::retired_subnet;

  std::string subnet;
  void fields(auto& field) { field.required("subnet", subnet); }
};

/// One decision: this replica or job, on that node. It is stored before it is sent, and erased only when the node has
/// said that nothing of it is left, or the node is removed.
struct Placement : Directive {
  static constexpr std::string_view kind = record_kinds::placement;

  std::string decision;
  std::string workload_kind;
  std::string project;
  std::string name;  ///< A service's name, or a job's id.
  int replica = 1;
  int64_t sequence = 0;
  std::string node;
  std::string revision;
  std::string backend;
  ImageId image;
  Resources resources;
  Strings volumes;  ///< PROJECT/NAME, or PROJECT/SERVICE@REPLICA@ for all of a replica's own.
  bool movable = false;
  bool delivered = false;  ///< The node is known to have it.
  bool alerted = false;    ///< That it cannot leave its lost node has been audited.
  int reschedules = 0;
  int64_t decided_ms = 0;
  std::optional<AssignmentReport> report;
  bool replaces = false;  ///< Its replica had another when it was decided.

  [[nodiscard]] std::string key() const { return cat(project, '/', name); }
  [[nodiscard]] bool is_job() const { return workload_kind == job_kind; }
  /// Whether it is certain that nothing of it runs or will.
  [[nodiscard]] bool ended() const { return report && report->over && report->generation >= generation; }

  void fields(auto& field) {
    Directive::fields(field);
    field.required("decision", decision);
    field.required("kind", workload_kind);
    BERTH_FIELDS(field.required, project, name, replica, sequence, node);
    field.optional("revision", revision);
    BERTH_FIELDS(field.required, backend, image);
    field.always("demand", resources);
    BERTH_FIELDS(field.optional, volumes, movable);
    field.optional("settled", delivered);
    BERTH_FIELDS(field.optional, alerted, reschedules);
    field.required("decided_ms", decided_ms);
    BERTH_FIELDS(field.optional, report, replaces);
  }
};

}  // namespace berth
