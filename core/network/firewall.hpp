// SPDX-License-Identifier: Apache-2.0
// berth's nftables table.
#pragma once

#include <set>

#include "core/model/service.hpp"
#include "core/model/syntax/address.hpp"

namespace berth::network {

inline constexpr const char* gateway_link = "berth0";

/// Every instance's link has a name that begins so.
inline constexpr std::string_view instance_link_prefix = "bth";

/// And that to other nodes so.
inline constexpr std::string_view mesh_link_prefix = "bmesh";

/// Set on the forwarded packets that berth's rules have judged. Those bound for a Docker bridge are Docker's to judge
/// too.
inline constexpr std::string_view judged_mark = "0x00002000";

/// The connection mark, not a packet's, of one that a Redirect led elsewhere.
inline constexpr uint32_t redirected_mark = 0x2000;

/// Where Docker's resolver answers, 127.0.0.11. A service routes it to the node.
inline constexpr Address docker_resolver{0x7F00000B};

/// The NFLOG group that hears of services' refused connections to the node.
inline constexpr uint16_t refusal_log_group = 0xBE00;

struct Forward {
  Port port;
  Strings addresses;  ///< Those that take its traffic, in turn.
  /// By address, for a replica of another version, which listens elsewhere.
  std::map<std::string, uint16_t> other_targets;

  [[nodiscard]] uint16_t target_at(const std::string& address) const {
    return other_targets.contains(address) ? other_targets.at(address) : port.target;
  }
  bool operator==(const Forward&) const = default;
};

/// Addresses that a service's names once gave, and that now lead on to its replicas, on this node or another.
struct Redirect {
  Strings from;
  Strings to;  ///< Not empty.
  /// Those of `from` that a new container has. The replicas in `to` still reach it, or it could never join them.
  Strings held;
  bool operator==(const Redirect&) const = default;
};

/// All that the rules depend on. A link's group stands for its networks; a job's link has none.
struct FirewallState {
  std::set<std::pair<uint32_t, uint32_t>> neighbours;  ///< Groups that share a network, in both orders.
  std::set<uint32_t> shut_in;                          ///< Groups with only internal networks.
  std::vector<Forward> forwards;
  uint16_t resolver_port = 0;
  // Groups do not travel, so the node that a connection leaves judges it by its address, which that node was told of
  // along with the name. The other node checks only that the first has work on a network of the destination's.
  std::set<std::pair<uint32_t, std::string>> remote_neighbours;  ///< A group, and an address on another node.
  std::map<std::string, std::set<uint32_t>> peer_access;  ///< By another node's subnet, the groups that it may reach.
  std::vector<Redirect> redirects;
  std::set<uint32_t> host_access;  ///< Groups that may connect to the node.
  bool log_refusals = false;
  bool operator==(const FirewallState&) const = default;
};

/// A script that replaces the whole table in one transaction.
std::string firewall_rules(const Subnet& subnet, const FirewallState& state);

/// One that changes a table that is as `before`. While a table is replaced, a packet can pass between the old hooks and
/// the new and meet neither. This keeps the hooks, and the elements that stay, so it is safe under traffic.
std::string firewall_change(const Subnet& subnet, const FirewallState& before, const FirewallState& after);

/// Keeps the kernel's table equal to a state.
class Firewall {
 public:
  explicit Firewall(Subnet subnet) : subnet_(subnet) {}

  /// Does nothing if that is already the state.
  Result<> apply(const FirewallState& state);
  /// A socket that becomes readable whenever anyone changes nftables.
  static Result<Fd> watch();
  /// Puts the table back if it is not as apply() left it. Returns whether it had to.
  Result<bool> repair();
  static void remove();

 private:
  Result<> install(const FirewallState& state);
  /// Returns whether the table was as it had been left, and is now as `state`.
  bool change_in_place(const FirewallState& state);

  Subnet subnet_;
  std::optional<FirewallState> state_;
  std::string listing_;
  std::optional<uint32_t> checked_generation_;  ///< While nftables is at this one, all is as it was left.
};

}  // namespace berth::network
