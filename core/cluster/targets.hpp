#pragma once

#include "core/cluster/state.hpp"
#include "core/model/controller_config.hpp"

namespace berth {

/// What a controller has heard of a target since it started.
struct Contact {
  int64_t heard_ms = 0;  ///< Or when counting began.
  bool tried = false;
  bool answering = false;
  bool announced_lost = false;
  std::string error;
  std::string other_key;  ///< That answers at its address.
  DescribeRequest next;
  int64_t next_poll_ms = 0;
  uint64_t poll = 0;  ///< The number of the one whose answer counts, or zero.
  bool head_checked = false;
  std::optional<ChainLink> head;            ///< The last that it showed or took.
  std::vector<AssignmentReport> strangers;  ///< What it runs for decisions that are not on record here.
  size_t revocations_told = 0;
  bool revoking = false;
  int lapses = 0;                              ///< How often it has failed to answer.
  std::string mesh_error;                      ///< Why it refused the last view.
  std::vector<std::function<void()>> waiting;  ///< For the end of the next poll.
};

/// The nodes: who they are, how far they are trusted, and whether they are alive.
class Targets {
 public:
  using Inventory = std::vector<AssignmentReport>;

  /// `on_inventory` is called inside a transaction, and returns the reports that it does not recognise.
  Targets(ClusterState& state, std::function<Inventory(const std::string& node, Inventory)> on_inventory)
      : state_(state), on_inventory_(std::move(on_inventory)) {}

  // What the operator asks for, in target_changes.cpp.
  /// Applies the file's `peers` and `agentless`. A peer with no key is tried until one answers.
  Result<> configure(const std::vector<PeerConfig>& peers, const std::vector<Target>& agentless);
  /// `done` gets its id, once it has answered.
  void add(const PeerConfig& peer, const std::function<void(Result<std::string>)>& done);
  Result<> set_tier(const std::string& id, Tier tier);
  Result<> drain(const std::string& id, bool draining);
  /// By its id, any start of that, its address, or its host name.
  [[nodiscard]] Result<const Target*> find(const std::string& name) const;
  /// Whether a peer with no key is being tried for the first time.
  [[nodiscard]] bool is_learning() const;
  /// The rows of `berth nodes`.
  [[nodiscard]] Json list() const;

  /// Sends the polls that are due. Outside a transaction.
  void poll();
  /// Describes every target again, or only one. `done` runs when each has answered or failed.
  void refresh(const std::function<void()>& done, const std::string& only = {});
  /// Chains the nodes that have been lost or have returned. Inside a transaction.
  void announce();
  /// Silence is counted afresh, as after a time in which the controller itself did not run.
  void forgive_silence();

  [[nodiscard]] const Contact& contact(const std::string& id) const;
  /// It has been silent past dead_after.
  [[nodiscard]] bool is_overdue(const std::string& id) const;
  [[nodiscard]] bool is_lost(const std::string& id) const { return is_overdue(id) && !state_.env.is_member(id); }
  [[nodiscard]] bool is_fresh(const Target& target) const;
  /// Why it does not count as alive. Empty if it does.
  [[nodiscard]] std::string silence_of(const std::string& id) const;
  /// Why work there could not reach, or be reached from, the other nodes. Empty if it could.
  [[nodiscard]] std::string network_problem(const Target& target) const;
  void set_mesh_error(const std::string& id, std::string error) { contact_of(id).mesh_error = std::move(error); }
  [[nodiscard]] std::map<std::string, ChainLink> heads() const;

  void call(const std::string& id, NodeCall call, int64_t timeout_ms, std::function<void(Answer)> heard);
  [[nodiscard]] int64_t call_time_ms() const { return std::clamp<int64_t>(state_.env.dead_after_ms / 2, 1000, 10'000); }

 private:
  struct Unlearned {
    PeerConfig peer;
    std::string error;
    int64_t next_try_ms = 0;
  };

  Contact& contact_of(const std::string& id);
  void describe(const std::string& id, bool wait);
  void take_answer(const std::string& id, const Answer& answer);
  Result<> take_description(const std::string& id, Description description, const std::string& host);
  Result<> check_head(const std::string& id, const std::optional<ChainLink>& head);
  void note_failure(const std::string& id, const Answer& answer, const Error& error);
  void tell_revocations(const std::string& id, const Strings& revoked);
  [[nodiscard]] int64_t wait_ms() const { return std::min<int64_t>(state_.env.dead_after_ms / 4, 5000); }

  [[nodiscard]] const Target* at_address(const std::string& address) const;
  void greet(const PeerConfig& peer, const std::function<void(Result<std::string>)>& done);
  void learn_peers();
  Result<> enrol(Target wanted);

  ClusterState& state_;
  std::function<Inventory(const std::string&, Inventory)> on_inventory_;
  std::map<std::string, Contact> contacts_;
  std::map<std::string, Unlearned> unlearned_;  ///< By address.
  uint64_t polls_ = 0;
};

}  // namespace berth
