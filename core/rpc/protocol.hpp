// SPDX-License-Identifier: Apache-2.0
// core/rpc: the signed node protocol. This is what a controller asks of a node. Both sides ignore fields that they do
// not know.
#pragma once

#include "core/model/assignment.hpp"
#include "core/model/node_info.hpp"
#include "core/trust/audit_chain.hpp"
#include "core/trust/standing.hpp"

namespace berth::rpc {

namespace methods {
inline constexpr const char* describe = "describe";       ///< DescribeRequest to Description.
inline constexpr const char* fetch = "fetch";             ///< ImageId. The node then asks the caller for each blob.
inline constexpr const char* place = "place";             ///< PlaceRequest. A refusal means that nothing was produced.
inline constexpr const char* place_many = "place.many";   ///< PlaceManyRequest to PlaceManyReply. Likewise.
inline constexpr const char* adopt = "adopt";             ///< AdoptRequest. Likewise.
inline constexpr const char* direct = "direct";           ///< DirectRequest.
inline constexpr const char* delivery_status = "settle";  ///< To DeliveryReply.
inline constexpr const char* revoke = "revoke";           ///< RevokeRequest.
inline constexpr const char* sweep = "sweep";             ///< To {removed}, once its strays have gone.
inline constexpr const char* admin = "admin";             ///< AdminRequest.
inline constexpr const char* tunnel = "tunnel";    ///< TunnelRequest. The connection then carries that HTTP exchange.
inline constexpr const char* network = "network";  ///< MeshView.
// Between controllers, besides `fetch`.
inline constexpr const char* forward = "forward";           ///< {remote}. The connection then carries a client's HTTP.
inline constexpr const char* offer = "offer";               ///< ImageId. The caller then asks for each blob.
inline constexpr const char* give_key = "key.give";         ///< {key}: the store's, from the leader.
inline constexpr const char* take_key = "key.take";         ///< {id} to {key}. With no id, only the leader answers.
inline constexpr const char* list_segments = "audit.list";  ///< To {names}.
inline constexpr const char* give_segment = "audit.give";   ///< {name, data, oldest}.
inline constexpr const char* take_segment = "audit.take";   ///< {name} to {data}.
inline constexpr const char* retain = "retain";  ///< {digests} to {done}. The standby deletes all other images.
}  // namespace methods

/// How a node turns away a controller of an earlier epoch.
inline constexpr Status epoch_succeeded = Status::cancelled;

struct NodeCall {
  std::string method;
  std::string decision;
  Json body;
  int64_t epoch = 0;
};

/// A stamp stands for what the controller already has. The node answers once either differs, or after the wait.
struct DescribeRequest {
  std::string info_stamp;
  std::string inventory_stamp;
  int64_t wait_ms = 0;
  std::optional<trust::ChainLink> head;  ///< For the node to keep.

  void fields(auto& field) {
    field.optional("facts_stamp", info_stamp);
    BERTH_FIELDS(field.optional, inventory_stamp, wait_ms, head);
  }
};

struct Description {
  std::string info_stamp;
  std::string inventory_stamp;
  std::optional<NodeInfo> info;
  std::optional<std::vector<AssignmentReport>> inventory;
  std::optional<trust::ChainLink> head;           ///< The one that it keeps, when it is not given one.
  std::optional<trust::SignedStanding> standing;  ///< Likewise only when it is given no head.

  void fields(auto& field) {
    field.required("facts_stamp", info_stamp);
    field.required("inventory_stamp", inventory_stamp);
    field.optional("facts", info);
    BERTH_FIELDS(field.optional, inventory, head, standing);
  }
};

struct PlaceRequest {
  Assignment assignment;
  std::optional<JobSpec> job;
  bool attach = false;  ///< A client is about to come for the job's streams.
  std::vector<ImageSignature> signatures;
  Strings features;  ///< All that the spec asks for, so that an older node refuses what it could not even read.

  void fields(auto& field) {
    field.required("assignment", assignment);
    BERTH_FIELDS(field.optional, job, attach, signatures, features);
  }
};

/// Makes each replica of one of the node's own services an assignment, all or none.
struct AdoptRequest {
  std::vector<Assignment> assignments;
  std::string fingerprint;

  void fields(auto& field) { BERTH_FIELDS(field.required, assignments, fingerprint); }
};

struct DirectRequest : Directive {
  Tier tier = Tier::discovered;
  std::optional<ServicePolicy> policy;

  void fields(auto& field) {
    Directive::fields(field);
    field.required("tier", tier);
    field.optional("policy", policy);
  }
};

/// `nothing` is final: from then on the node refuses that decision.
enum class DeliveryStatus { nothing, in_flight, produced };
constexpr std::array<std::string_view, 3> names(DeliveryStatus /*tag*/) { return {"nothing", "in_flight", "produced"}; }

struct DeliveryReply {
  DeliveryStatus status = DeliveryStatus::in_flight;
  void fields(auto& field) { field.required("fate", status); }
};

/// Each is taken as a `place` of its own would be. They share one signature, which is most of what a call costs.
struct PlaceManyRequest {
  std::vector<PlaceRequest> requests;
  void fields(auto& field) { field.required("requests", requests); }
};

/// A status, or else a refusal.
struct PlaceOutcome {
  std::optional<DeliveryReply> delivery;
  std::string code;
  std::string error;

  void fields(auto& field) {
    field.optional("settlement", delivery);
    BERTH_FIELDS(field.optional, code, error);
  }
};

struct PlaceManyReply {
  std::map<std::string, PlaceOutcome> outcomes;  ///< By decision.
  void fields(auto& field) { field.required("outcomes", outcomes); }
};

struct RevokeRequest {
  Strings subjects;
  std::optional<trust::SignedStanding> standing;  ///< For the node to keep.

  void fields(auto& field) {
    field.required("subjects", subjects);
    field.optional("standing", standing);
  }
};

enum class AdminAction { status, reload, prune };
constexpr std::array<std::string_view, 3> names(AdminAction /*tag*/) { return {"status", "reload", "prune"}; }

struct AdminRequest {
  AdminAction action = AdminAction::status;
  void fields(auto& field) { field.required("action", action); }
};

struct TunnelRequest {
  std::string head;  ///< Of an HTTP request, and any body that is not to follow as a stream.
  RawJson caller;    ///< On whose behalf.

  void fields(auto& field) { BERTH_FIELDS(field.required, head, caller); }
};

}  // namespace berth::rpc
