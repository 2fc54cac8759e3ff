// SPDX-License-Identifier: Apache-2.0
// The part of the table `inet berth` that varies, as text, and the commands that turn one such into another.
#pragma once

#include <berth/start.hpp>
#include <set>

namespace berth::network {

struct Ruleset {
  struct Set {
    std::string type;  ///< With a ':' it is a map.
    std::set<std::string> elements;
  };

  StringMap chains;  ///< Their rules, a line each.
  std::map<std::string, Set> sets;
  StringMap other_tables;  ///< By family and name, whole.

  void add_rule(const std::string& chain, const auto&... parts) { chains[chain] += cat(parts..., '\n'); }
};

/// A name for a chain or set that stands for any text.
std::string name_for(std::string_view kind, std::string_view text);

/// It touches only the chains and elements that differ, so it is safe under traffic, and takes as long in a large
/// table as in a small one. Empty if nothing does.
std::string commands_between(const Ruleset& before, const Ruleset& after);

}  // namespace berth::network
