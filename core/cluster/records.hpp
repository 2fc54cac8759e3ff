// What a controller stores, besides services and jobs.
#pragma once

#include "core/model/assignment.hpp"
#include "core/model/facts.hpp"

namespace berth {

enum class Origin { added, peers, agentless };
constexpr std::array<std::string_view, 3> names(Origin /*tag*/) { return {"added", "peers", "agentless"}; }

struct Target {
  static constexpr std::string_view kind = "target";

  std::string id;
  std::string key;      ///< The tier is this key's, and not the address's.
  std::string address;  ///< Empty once another key has been pinned there.
  Tier tier = Tier::discovered;
  Origin origin = Origin::added;
  bool draining = false;
  std::optional<Facts> facts;  ///< The last that it gave.
  std::string host;            ///< The IPv4 address at which it last answered.
  std::string subnet;          ///< The one that is kept for it.

  void fields(auto& field) {
    field.required("id", id);
    field.optional("key", key);
    field.optional("address", address);
    field.required("tier", tier);
    field.required("origin", origin);
    field.optional("draining", draining);
    field.optional("facts", facts);
    field.optional("host", host);
    field.optional("subnet", subnet);
  }
};

/// That of a node which was removed. Clients may still know addresses in it, so another node gets it only last.
struct RetiredSubnet {
  static constexpr std::string_view kind = "retired_subnet";

  std::string subnet;
  void fields(auto& field) { field.required("subnet", subnet); }
};

/// One decision: this replica or job, on that node. It is stored before it is sent, and erased only when the node has
/// said that nothing of it is left, or the node is removed.
struct Placement : Directive {
  static constexpr std::string_view kind = "placement";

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
  Demand demand;
  Strings volumes;  ///< PROJECT/NAME, or PROJECT/SERVICE@REPLICA@ for all of a replica's own.
  bool movable = false;
  bool settled = false;  ///< The node is known to have it.
  bool alerted = false;  ///< That it cannot leave its lost node has been chained.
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
    field.required("project", project);
    field.required("name", name);
    field.required("replica", replica);
    field.required("sequence", sequence);
    field.required("node", node);
    field.optional("revision", revision);
    field.required("backend", backend);
    field.required("image", image);
    field.always("demand", demand);
    field.optional("volumes", volumes);
    field.optional("movable", movable);
    field.optional("settled", settled);
    field.optional("alerted", alerted);
    field.optional("reschedules", reschedules);
    field.required("decided_ms", decided_ms);
    field.optional("report", report);
    field.optional("replaces", replaces);
  }
};

}  // namespace berth
