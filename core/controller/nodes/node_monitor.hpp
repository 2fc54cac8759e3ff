// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/controller/state.hpp"

namespace berth::controller {

/// What a controller has heard of a node since it started.
struct NodeSession {
  int64_t heard_ms = 0;  ///< Or when counting began.
  bool tried = false;
  bool answering = false;
  bool announced_lost = false;
  std::string error;
  std::string other_key;  ///< That answers at its address.
  rpc::DescribeRequest next;
  int64_t next_poll_ms = 0;
  uint64_t poll = 0;                                  ///< The number of the one whose answer counts, or zero.
  bool head_checked = false;                          ///< And its standing taken in, so that both may be replaced.
  std::optional<trust::ChainLink> head;               ///< The last that it showed or took.
  std::vector<AssignmentReport> unknown_assignments;  ///< What it runs for decisions that are not on record here.
  uint64_t standing_told = 0;                         ///< Its version.
  bool revoking = false;
  int lapses = 0;                              ///< How often it has failed to answer.
  std::string mesh_error;                      ///< Why it refused the last view.
  std::vector<std::function<void()>> waiting;  ///< For the end of the next poll.
};

/// Keeps in touch with the nodes. Each has one `describe` outstanding, which it answers when something changes.
class NodeMonitor {
 public:
  using Inventory = std::vector<AssignmentReport>;

  /// `on_inventory` is called inside a transaction, and returns the reports that it does not recognise.
  NodeMonitor(ClusterState& state, std::function<Inventory(const std::string& node, Inventory)> on_inventory)
      : state_(state), on_inventory_(std::move(on_inventory)) {}

  /// Sends the polls that are due. Outside a transaction.
  void poll();
  void poll_soon(const std::string& id) { session_of(id).next_poll_ms = 0; }
  /// Describes every node again, or only one. `done` runs when each has answered or failed.
  void refresh(const std::function<void()>& done, const std::string& only = {});
  /// Audits the nodes that have been lost or have returned. Inside a transaction.
  void announce();
  /// Silence is counted afresh, as after a time in which the controller itself did not run.
  void forgive_silence();

  [[nodiscard]] const NodeSession& session(const std::string& id) const;
  /// It has been silent past dead_after.
  [[nodiscard]] bool is_overdue(const std::string& id) const;
  [[nodiscard]] bool is_lost(const std::string& id) const { return is_overdue(id) && !state_.env.is_member(id); }
  [[nodiscard]] bool is_fresh(const NodeRecord& node) const;
  /// Why it does not count as alive. Empty if it does.
  [[nodiscard]] std::string silence_of(const std::string& id) const;
  /// Why work there could not reach, or be reached from, the other nodes. Empty if it could.
  [[nodiscard]] std::string network_problem(const NodeRecord& node) const;
  void set_mesh_error(const std::string& id, std::string error) { session_of(id).mesh_error = std::move(error); }
  [[nodiscard]] std::map<std::string, trust::ChainLink> heads() const;

  void call(const std::string& id, rpc::NodeCall call, int64_t timeout_ms, std::function<void(rpc::Answer)> heard);
  [[nodiscard]] int64_t call_time_ms() const { return std::clamp<int64_t>(state_.env.dead_after_ms / 2, 1000, 10'000); }

  [[nodiscard]] int64_t wait_ms() const { return std::min<int64_t>(state_.env.dead_after_ms / 4, 5000); }

 private:
  NodeSession& session_of(const std::string& id);
  void describe(const std::string& id, bool wait);
  void take_answer(const std::string& id, const rpc::Answer& answer);
  Result<> take_description(const std::string& id, rpc::Description description, const std::string& host);
  Result<> check_head(const std::string& id, const std::optional<trust::ChainLink>& head);
  void note_failure(const std::string& id, const rpc::Answer& answer, const Error& error);
  Result<> take_standing(const std::string& id, const std::optional<trust::SignedStanding>& standing);
  void tell_standing(const std::string& id);
  void resume_tokens();

  ClusterState& state_;
  std::function<Inventory(const std::string&, Inventory)> on_inventory_;
  std::map<std::string, NodeSession> sessions_;

  uint64_t polls_ = 0;
};

}  // namespace berth::controller
