// SPDX-License-Identifier: Apache-2.0
#include "core/network/ruleset.hpp"

#include "core/base/digest.hpp"
#include "support/text.hpp"

namespace berth::network {
namespace {

constexpr std::string_view main_table = " inet berth ";

/// Commands to add or delete the elements that `own` has and `other` lacks.
std::string element_commands(std::string_view verb, const Ruleset& own, const Ruleset& other) {
  std::string script;
  for (const auto& [name, set] : own.sets) {
    const auto others = other.sets.find(name);
    Strings extra;
    for (const std::string& element : set.elements) {
      if (others == other.sets.end() || !others->second.elements.contains(element)) extra.push_back(element);
    }
    if (!extra.empty()) script += cat(verb, " element", main_table, name, " { ", join(extra), " }\n");
  }
  return script;
}

std::string_view kind_of(const Ruleset::Set& set) { return contains(set.type, ':') ? "map" : "set"; }

bool has_same(const StringMap& all, const StringMap::value_type& entry) {
  const auto found = all.find(entry.first);
  return found != all.end() && found->second == entry.second;
}

}  // namespace

std::string name_for(std::string_view kind, std::string_view text) {
  constexpr size_t digits = 24;
  return cat(kind, '_', digest_of(text).substr(std::string_view("sha256:").size(), digits));
}

// Whatever is referred to comes before, and goes after, what refers to it.
std::string commands_between(const Ruleset& before, const Ruleset& after) {
  std::string first;
  std::string rules;
  std::string last;
  for (const auto& [name, set] : after.sets) {
    if (!before.sets.contains(name))
      first += cat("add ", kind_of(set), main_table, name, " { type ", set.type, "; }\n");
  }
  for (const auto& chain : after.chains) {
    if (has_same(before.chains, chain)) continue;
    first += cat(before.chains.contains(chain.first) ? "flush" : "add", " chain", main_table, chain.first, '\n');
    for (const std::string& rule : split(chain.second, '\n'))
      if (!rule.empty()) rules += cat("add rule", main_table, chain.first, ' ', rule, '\n');
  }
  for (const auto& [name, text] : before.chains) {
    if (after.chains.contains(name)) continue;
    first += cat("flush chain", main_table, name, '\n');
    last += cat("delete chain", main_table, name, '\n');
  }
  for (const auto& [name, set] : before.sets) {
    if (!after.sets.contains(name)) last += cat("delete ", kind_of(set), main_table, name, '\n');
  }
  for (const auto& other : before.other_tables) {
    if (!has_same(after.other_tables, other)) last += cat("delete table ", other.first, '\n');
  }
  for (const auto& other : after.other_tables) {
    if (!has_same(before.other_tables, other)) last += cat("table ", other.first, " {", other.second, "}\n");
  }
  return cat(first, rules, element_commands("delete", before, after), element_commands("add", after, before), last);
}

}  // namespace berth::network
