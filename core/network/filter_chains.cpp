// SPDX-License-Identifier: Apache-2.0
#include "core/network/filter_chains.hpp"

#include <span>

#include "core/network/firewall_state.hpp"
#include "core/network/nftables.hpp"
#include "support/text.hpp"

namespace berth::network {
namespace {

using Hook = FilterChain::Hook;

bool mentions(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// Its words, but for those that neither choose packets nor decide about them.
Strings substance_of(const FilterRule& rule) {
  static const Strings idle = words(
      "counter packets bytes xt target -j -m comment --comment prefix --log-prefix level --log-level group flags all "
      "emerg alert crit err warn notice info debug");
  Strings found;
  const Strings parts = split(lower(rule.text), '"');
  for (size_t index = 0; index < parts.size(); ++index) {
    if (index % 2 == 1 && !parts[index - 1].ends_with("target ")) continue;  // Quoted text.
    for (const std::string& word : words(parts[index]))
      if (!contains(idle, word) && !consists_of(word, "0123456789")) found.push_back(word);
  }
  return found;
}

bool is_fallback(const FilterRule& rule) {
  if (mentions(rule.text, "ufw-after-") || mentions(rule.text, "ufw6-after-")) return true;
  Strings substance = substance_of(rule);
  std::erase(substance, "log");
  return !substance.empty() && (substance.front() == "drop" || substance.front() == "reject");
}

/// Such a rule, before a fallback, tells of what is about to be refused.
bool only_logs(const FilterRule& rule) {
  const Strings substance = substance_of(rule);
  const auto decides = [](const std::string& word) {
    return contains(words("accept drop reject jump goto return"), word);
  };
  return contains(substance, "log") && std::ranges::none_of(substance, decides);
}

/// One of the rules that berth adds. Without a direction, it is for every link.
struct Exception {
  char direction = 0;  ///< 'i' or 'o'.
  std::string_view mark;
};

bool is_exception(const FilterRule& rule) {
  return mentions(rule.text, R"(comment "berth")") || mentions(rule.text, "--comment berth ");
}

/// iptables-restore may have rewritten it, without its comment.
bool is(const FilterRule& rule, const Exception& exception) {
  const std::string text = lower(rule.text);
  if (exception.direction == 0) return is_exception(rule);
  return mentions(text, "mark") && mentions(text, "accept") &&
         (mentions(text, cat(exception.direction, "ifname \"", instance_link_prefix, "*\"")) ||
          mentions(text, cat('-', exception.direction, ' ', instance_link_prefix, '+')));
}

bool is_dockers(const FilterChain& chain) {
  return chain.name == "ip filter DOCKER-USER" || (chain.name == "DOCKER-USER" && chain.tool == "iptables-legacy");
}

std::vector<Exception> exceptions_for(const FilterChain& chain) {
  // The ports that are not guarded have only this one, as they had in release 0.1.0.
  if (is_dockers(chain))
    return chain.tool == "nft" ? std::vector<Exception>{{0, judged_mark}} : std::vector<Exception>{};
  if (!chain.refuses_by_default() || chain.is_firewallds()) return {};
  if (chain.hook == Hook::input) return {{'i', cleared_mark}};
  return {{'i', cleared_mark}, {'o', cleared_mark}};
}

/// `before` is a rule's handle or number, or empty for the end.
std::string line_to_add(const FilterChain& chain, const Exception& exception, const std::string& before) {
  const auto [direction, mark] = exception;
  // Only what iptables can read back, since the chain may be one of its own.
  if (chain.tool == "nft") {
    return cat(before.empty() ? "add" : "insert", " rule ", chain.name, before.empty() ? "" : " position " + before,
               direction != 0 ? cat(' ', direction, "ifname \"", instance_link_prefix, "*\"") : "", " meta mark & ",
               mark, " == ", mark, R"( counter accept comment "berth")");
  }
  return cat(before.empty() ? "-A " : "-I ", chain.name, ' ', before, " -", direction, ' ', instance_link_prefix,
             "+ -m mark --mark ", mark, '/', mark, " -m comment --comment berth -j ACCEPT");
}

Strings lines_to_remove(const FilterChain& chain) {
  Strings lines;
  for (const FilterRule& rule : chain.rules) {
    if (is_exception(rule))
      lines.push_back(chain.tool == "nft" ? cat("delete rule ", chain.name, " handle ", rule.handle)
                                          : cat("-D ", chain.name, ' ', rule.text));
  }
  return lines;
}

/// The exceptions belong right before the rules that deal with all the rest. Others' rules may have come between.
Strings lines_to_make_way(const FilterChain& chain) {
  const std::span rules(chain.rules);
  size_t end = is_dockers(chain) ? rules.size() : std::ranges::find_if(rules, is_fallback) - rules.begin();
  while (end > 0 && only_logs(rules[end - 1])) --end;
  size_t begin = end;
  while (begin > 0 && (is_dockers(chain) || is_exception(rules[begin - 1]))) --begin;
  const auto has = [](std::span<const FilterRule> some, const Exception& exception, bool own) {
    return std::ranges::any_of(
        some, [&](const FilterRule& rule) { return is_exception(rule) == own && is(rule, exception); });
  };
  std::vector<Exception> wanted = exceptions_for(chain);
  std::erase_if(wanted, [&](const Exception& it) { return has(rules.first(end), it, false); });
  if (std::ranges::all_of(wanted,
                          [&](const Exception& it) { return has(rules.subspan(begin, end - begin), it, true); }))
    return {};
  const auto next = std::ranges::find_if_not(rules.subspan(is_dockers(chain) ? 0 : end), is_exception);
  const auto number = std::ranges::count(rules.begin(), next, false, is_exception) + 1;
  const std::string before = next == rules.end() ? "" : chain.tool == "nft" ? next->handle : cat(number);
  Strings lines = lines_to_remove(chain);
  for (const Exception& exception : wanted) lines.push_back(line_to_add(chain, exception, before));
  return lines;
}

/// nft takes them as one transaction.
void add_commands(std::vector<Command>& commands, const FilterChain& chain, const Strings& lines) {
  if (chain.tool == "nft" && !lines.empty()) return commands.push_back({"nft", join(lines, "; ")});
  for (const std::string& line : lines) commands.push_back(words(cat(chain.tool, " -w ", line)));
}

/// No other program can add to firewalld's table. Its zone `trusted` leaves a link to other firewalls. What is not
/// permanent too would be gone for a moment at each reload.
void add_zone_commands(std::vector<Command>& commands, std::string_view verb) {
  Command command{"firewall-cmd", "--zone=trusted", cat("--", verb, "-interface=", instance_link_prefix, '+'),
                  cat("--", verb, "-interface=", mesh_link_prefix, '+')};
  commands.push_back(command);
  command.emplace_back("--permanent");
  commands.push_back(command);
}

bool any_rule_mentions(std::span<const FilterChain> chains, std::string_view part, bool only_firewallds) {
  return std::ranges::any_of(chains, [=](const FilterChain& chain) {
    return (!only_firewallds || chain.is_firewallds()) &&
           std::ranges::any_of(chain.rules, [part](const FilterRule& rule) { return mentions(rule.text, part); });
  });
}

bool is_in_a_zone(const FilterChains& chains) {
  return any_rule_mentions(chains, cat('"', instance_link_prefix, '*'), true);
}

/// Adds the ports that an accepting rule names: 80, 80:90, 80-90, a list with commas, or one in braces.
void add_open_ports(ServicePorts& open, const FilterRule& rule) {
  std::string text = lower(rule.text);
  if (!mentions(text, "accept")) return;
  std::ranges::replace_if(
      text, [](char it) { return contains(std::string_view("{},"), it); }, ' ');
  const Strings parts = words(text);
  const bool either = contains(parts, "tcp") == contains(parts, "udp");
  auto word = std::ranges::find_if(parts, [](const std::string& it) { return mentions(it, "dport"); });
  while (word != parts.end() && ++word != parts.end()) {
    const auto [first_text, last_text] = cut(*word, contains(*word, ':') ? ':' : '-');
    const auto first = parse_integer<uint16_t>(first_text);
    const auto last = parse_integer<uint16_t>(last_text.value_or(first_text));
    if (!first || !last || *last < *first) return;
    for (const Protocol protocol : {Protocol::tcp, Protocol::udp}) {
      if (either || contains(parts, name_of(protocol)))
        open.push_back({.target = *first,
                        .published = *first,
                        .protocol = protocol,
                        .count = static_cast<uint16_t>(std::min(*last - *first + 1, UINT16_MAX))});
    }
  }
}

bool may_see_input(const FilterChain& chain) {
  const auto is_in_name = [name = lower(chain.name)](const std::string& part) { return mentions(name, part); };
  return chain.hook != Hook::forward && std::ranges::none_of(words("forward fwd output docker"), is_in_name);
}

void read_chain_line(FilterChain& chain, std::string_view line, bool sees_ip) {
  if (line.starts_with("type ")) {
    if (sees_ip && line.starts_with("type filter hook input")) chain.hook = Hook::input;
    if (sees_ip && line.starts_with("type filter hook forward")) chain.hook = Hook::forward;
    chain.drops = mentions(line, "policy drop");
  } else if (const size_t end = line.rfind(" # handle "); end != std::string_view::npos) {
    chain.rules.push_back({std::string(line.substr(0, end)), words(line).back()});
  }
}

}  // namespace

bool FilterChain::is_firewallds() const { return name.starts_with("inet firewalld "); }

bool FilterChain::refuses_by_default() const {
  return hook != Hook::none && (drops || std::ranges::any_of(rules, is_fallback));
}

FilterChains parse_nftables(std::string_view listing) {
  FilterChains chains;
  Strings table;
  bool in_chain = false;
  for (const std::string& line : split(listing, '\n')) {
    const Strings parts = words(line);
    if (line.starts_with("table ") && parts.size() > 2) {
      table = {parts[1], parts[2]};
    } else if (line.starts_with("\tchain ") && parts.size() > 1 && !table.empty() && !is_own_table(table[1])) {
      chains.push_back({"nft", cat(join(table, " "), ' ', parts[1])});
      in_chain = true;
    } else if (line == "\t}") {
      in_chain = false;
    } else if (in_chain) {
      read_chain_line(chains.back(), trim(line), table[0].starts_with('i'));
    }
  }
  return chains;
}

FilterChains parse_iptables(const std::string& tool, std::string_view listing) {
  FilterChains chains;
  std::map<std::string, size_t> places;
  for (const std::string& line : split(listing, '\n')) {
    const Strings parts = words(line);
    if (parts.size() < 2) continue;
    const std::string& name = parts[1];
    if (places.emplace(name, chains.size()).second)
      chains.push_back({tool, name, name == "INPUT" ? Hook::input : name == "FORWARD" ? Hook::forward : Hook::none});
    FilterChain& chain = chains[places.at(name)];
    if (parts[0] == "-P") chain.drops = parts.back() == "DROP";
    if (parts[0] == "-A") chain.rules.push_back({join({parts.begin() + 2, parts.end()}, " ")});
  }
  return chains;
}

bool filters_input(const FilterChains& chains) {
  return std::ranges::any_of(chains, [](const FilterChain& chain) {
    return chain.hook == Hook::input && (chain.drops || !std::ranges::all_of(chain.rules, is_exception));
  });
}

InputPolicies input_policies_of(const FilterChains& chains) {
  InputPolicies policies;
  for (const FilterChain& strict : chains) {
    const bool is_ufws = any_rule_mentions({&strict, 1}, "-before-input", false);
    if (strict.hook != Hook::input || !(is_ufws ? strict.drops : strict.refuses_by_default())) continue;
    InputPolicy& policy = policies.emplace_back(InputPolicy{strict.tool, strict.name});
    if (strict.name.starts_with("ip ") || strict.tool == "iptables-legacy") policy.ipv6 = false;
    if (strict.name.starts_with("ip6 ") || strict.tool == "ip6tables-legacy") policy.ipv4 = false;
    if (strict.name.ends_with(" filter INPUT") && policy.ipv4 != policy.ipv6) {
      policy.tool = policy.ipv4 ? "iptables" : "ip6tables";
      policy.chain = "INPUT";
    }
    if (is_ufws) policy.tool = "ufw";
    if (strict.is_firewallds() || any_rule_mentions({&strict, 1}, "INPUT_ZONES", false)) policy.tool = "firewalld";
    for (const FilterChain& chain : chains) {
      if (chain.tool != strict.tool || chain.table() != strict.table() || !may_see_input(chain)) continue;
      for (const FilterRule& rule : chain.rules) add_open_ports(policy.open, rule);
    }
  }
  return policies;
}

std::vector<Command> commands_to_make_way(const FilterChains& chains) {
  std::vector<Command> commands;
  for (const FilterChain& chain : chains)
    if (!exceptions_for(chain).empty()) add_commands(commands, chain, lines_to_make_way(chain));
  if (std::ranges::any_of(chains, &FilterChain::is_firewallds) && !is_in_a_zone(chains))
    add_zone_commands(commands, "add");
  return commands;
}

std::vector<Command> commands_to_withdraw(const FilterChains& chains) {
  std::vector<Command> commands;
  for (const FilterChain& chain : chains) add_commands(commands, chain, lines_to_remove(chain));
  if (is_in_a_zone(chains)) add_zone_commands(commands, "remove");
  return commands;
}

}  // namespace berth::network
