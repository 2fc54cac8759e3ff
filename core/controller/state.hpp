// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/base/events.hpp"
#include "core/controller/table.hpp"
#include "core/images/leases.hpp"
#include "core/model/cluster.hpp"
#include "core/model/settings/controller_config.hpp"
#include "core/model/syntax/names.hpp"
#include "core/policy/placement/kinds.hpp"
#include "core/policy/resources/resolution.hpp"
#include "core/rpc/transport.hpp"
#include "core/trust/audit_log.hpp"
#include "core/trust/trust.hpp"

namespace berth::controller {

/// All that a control plane needs from outside.
struct Environment {
  store::Store& store;
  trust::Trust& trust;
  rpc::NodeTransport& transport;
  Clock& clock;
  Events& events;
  trust::AuditSigner signer;
  Strings controller_keys;  ///< Whose entries the audit log may hold, this one's too.
  int64_t dead_after_ms = 30'000;
  JobsConfig jobs;
  SubnetPool pool;
  policy::KindRegistry kinds = policy::built_in_kinds();
  /// Whether a source other than its own answers knows a node to be alive.
  std::function<bool(const std::string& id)> is_member = [](const std::string&) { return false; };
  std::function<std::string()> new_id = berth::new_id;
  std::function<images::ImageLease(const std::string& digest)> lease_image = [](const std::string&) { return nullptr; };
  std::string audit_folder;
};

/// A controller's durable state. It changes only inside transact().
class ClusterState {
 public:
  explicit ClusterState(Environment environment) : env(std::move(environment)) {}
  Result<> load();

  /// Stores all that `work` changes, or undoes it all. It waits for the store only if something was audited or
  /// must_sync() was called: the rest is a mirror of the nodes, and can be had again.
  Result<> transact(const std::function<Result<>()>& work);
  /// Likewise, for work that cannot fail.
  Result<> change(const std::function<void()>& work);
  void audit(trust::AuditEvent event);
  void audit(const std::string& event, const Placement& placement, std::string detail = {});
  void audit(const std::string& event, const ServiceRecord& service, std::string detail = {}) {
    audit({event, {}, service.project, service.name, {}, std::move(detail)});
  }
  /// Once in a transaction.
  void store_catalog(policy::Catalog next);
  /// Runs `work` with that actor.
  auto as(std::string who, const auto& work) {
    actor.swap(who);
    auto outcome = work();
    actor.swap(who);
    return outcome;
  }
  void must_sync() { must_sync_ = true; }
  void also_store(store::Change change) { extra_.push_back(std::move(change)); }
  /// `effect` runs once the transaction is stored.
  void then(std::function<void()> effect) { effects_.push_back(std::move(effect)); }

  /// Audits a refusal, in a transaction of its own, and returns the error.
  Error refuse(const std::string& project, const std::string& subject, Error why);
  /// Changes what is wanted of a placement, and audits that.
  void direct(const std::string& decision, DesiredState desired, std::string reason);

  /// With the volumes that nodes last reported, and those of what has been placed since.
  [[nodiscard]] policy::ResourceView resource_view() const;
  [[nodiscard]] const trust::ChainLink& head() const { return head_; }
  [[nodiscard]] int64_t steady_ms() const { return env.clock.steady_ms(); }

  const Environment env;
  const trust::AuditLog audit_log{env.store, trust::AuditArchive(env.audit_folder)};
  int64_t epoch = 0;
  Table<NodeRecord> nodes;
  Table<Placement> placements;
  Table<ServiceRecord> services;
  Table<Job> jobs;
  Table<PendingJob> pending_jobs;
  Table<Ledger> ledgers;
  Table<RetiredSubnet> retired_subnets;
  policy::Catalog catalog;  ///< Changed through store_catalog().
  std::string actor;        ///< While it works for a client, who that is.
  /// Asks for a pass of the control plane, soon.
  std::function<void()> wake = [] {};
  /// Called inside a transaction, when a node has shown that the store lacks what has happened since some time.
  std::function<void()> found_behind = [] {};
  /// Called after a transaction was undone, for whatever is derived from the tables.
  std::function<void()> undone = [] {};

 private:
  void each_table(const auto& visit) {
    visit(nodes), visit(placements), visit(services), visit(jobs), visit(pending_jobs), visit(ledgers);
    visit(retired_subnets);
  }

  /// Brings the leases of the services and pending jobs with these keys up to date.
  void lease_images(const auto& service_rows, const auto& job_rows);

  std::map<std::string, std::vector<images::ImageLease>> leases_;  ///< By a service's key, or a job's id.
  trust::ChainLink head_;
  std::vector<trust::ChainLink> unsigned_;
  store::Changes extra_;
  std::vector<std::function<void()>> effects_;
  bool must_sync_ = false;
};

}  // namespace berth::controller
