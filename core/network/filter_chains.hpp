// SPDX-License-Identifier: Apache-2.0
// The chains of the machine's own firewall, as nft and iptables print them. All of it is pure.
#pragma once

#include "core/model/input_policy.hpp"

namespace berth::network {

struct FilterRule {
  std::string text;
  std::string handle;  ///< In nftables.
};

struct FilterChain {
  enum class Hook { none, input, forward };

  std::string tool;  ///< The program that changes it.
  std::string name;  ///< As that program takes it: FAMILY TABLE CHAIN, or CHAIN.
  Hook hook = Hook::none;
  bool drops = false;  ///< By its policy.
  std::vector<FilterRule> rules;

  [[nodiscard]] bool is_firewallds() const;
  /// By its policy, or by a rule that refuses whatever comes so far.
  [[nodiscard]] bool refuses_by_default() const;
  /// FAMILY TABLE, in nftables.
  [[nodiscard]] std::string table() const { return tool == "nft" ? name.substr(0, name.rfind(' ')) : ""; }
};
using FilterChains = std::vector<FilterChain>;

/// From what `nft --handle list` prints, without berth's own tables.
FilterChains parse_nftables(std::string_view listing);
/// From what `TOOL -S` prints.
FilterChains parse_iptables(const std::string& tool, std::string_view listing);

/// Whether anything is asked of what comes in.
bool filters_input(const FilterChains& chains);
InputPolicies input_policies_of(const FilterChains& chains);

/// A program and its arguments.
using Command = Strings;
/// Those that add what is missing for the packets that berth has judged to pass. An exception comes after the
/// administrator's own rules, so it overrides only a chain's default.
std::vector<Command> commands_to_make_way(const FilterChains& chains);
/// Those that take it all out again.
std::vector<Command> commands_to_withdraw(const FilterChains& chains);

}  // namespace berth::network
