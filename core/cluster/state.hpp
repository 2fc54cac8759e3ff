#pragma once

#include "core/cluster/clock.hpp"
#include "core/cluster/records.hpp"
#include "core/cluster/table.hpp"
#include "core/cluster/transport.hpp"
#include "core/model/controller_config.hpp"
#include "core/model/identity.hpp"
#include "core/node/catalog.hpp"
#include "core/node/events.hpp"
#include "core/placement/kinds.hpp"
#include "core/trust/trust.hpp"

namespace berth {

/// All that a control plane needs from outside.
struct Environment {
  Store& store;
  Trust& trust;
  NodeTransport& transport;
  Clock& clock;
  Events& events;
  AuditSigner signer;
  Strings controller_keys;  ///< Whose entries the chain may hold, this one's too.
  int64_t dead_after_ms = 30'000;
  JobsConfig jobs;
  SubnetPool pool;
  KindRegistry kinds = built_in_kinds();
  /// Whether a source other than its own answers knows a node to be alive.
  std::function<bool(const std::string& id)> is_member = [](const std::string&) { return false; };
  std::function<std::string()> new_id = berth::new_id;
};

/// A controller's durable state. It changes only inside transact().
class ClusterState {
 public:
  explicit ClusterState(Environment environment) : env(std::move(environment)) {}
  Result<> load();

  /// Stores all that `work` changes, or undoes it all. It waits for the store only if something was chained or
  /// must_last() was called: the rest is a mirror of the nodes, and can be had again.
  Result<> transact(const std::function<Result<>()>& work);
  void chain(AuditEvent event);
  void chain(const std::string& event, const Placement& placement, std::string detail = {});
  void must_last() { must_last_ = true; }
  void also_store(Change change) { extra_.push_back(std::move(change)); }
  /// `effect` runs once the transaction is stored.
  void then(std::function<void()> effect) { effects_.push_back(std::move(effect)); }

  /// Chains a refusal, in a transaction of its own, and returns the error.
  Error refuse(const std::string& project, const std::string& subject, Error why);
  /// Changes what is wanted of a placement, and chains that.
  void direct(const std::string& decision, Want want, std::string reason);

  [[nodiscard]] const ChainLink& head() const { return head_; }
  [[nodiscard]] int64_t steady_ms() const { return env.clock.steady_ms(); }

  const Environment env;
  int64_t epoch = 0;
  Table<Target> targets;
  Table<Placement> placements;
  Table<ServiceRecord> services;
  Table<Job> jobs;
  Table<PendingJob> pending_jobs;
  Table<Ledger> ledgers;
  Table<RetiredSubnet> retired_subnets;
  Catalog catalog;  ///< Changed through store_catalog().
  /// Asks for a pass of the control plane, soon.
  std::function<void()> wake = [] {};
  /// Called after a transaction was undone, for whatever is derived from the tables.
  std::function<void()> undone = [] {};

 private:
  void each_table(const auto& visit) {
    visit(targets), visit(placements), visit(services), visit(jobs), visit(pending_jobs), visit(ledgers);
    visit(retired_subnets);
  }

  ChainLink head_;
  std::vector<ChainLink> unsigned_;
  Changes extra_;
  std::vector<std::function<void()>> effects_;
  bool must_last_ = false;
};

}  // namespace berth
