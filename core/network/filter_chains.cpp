// SPDX-License-Identifier: Apache-2.0
#include "core/network/filter_chains.hpp"

#include "core/network/firewall_state.hpp"
#include "core/network/nftables.hpp"
#include "support/text.hpp"

namespace berth::network {
namespace {

using Hook = FilterChain::Hook;

bool mentions(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

bool is_fallback(const FilterRule& rule) {
  if (mentions(rule.text, "ufw-after-") || mentions(rule.text, "ufw6-after-")) return true;
  const Strings harmless = words("counter packets bytes xt target -j");
  for (const std::string& word : words(lower(rule.text))) {
    if (contains(harmless, word) || consists_of(word, "0123456789")) continue;
    return word == "drop" || word == "reject" || word == R"("reject")";
  }
  return false;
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

Command command_to_add(const FilterChain& chain, const Exception& exception) {
  const FilterRule* before = is_dockers(chain) && !chain.rules.empty() ? chain.rules.data() : chain.first_fallback();
  const auto [direction, mark] = exception;
  // Only what iptables can read back, since the chain may be one of its own.
  if (chain.tool == "nft") {
    return {"nft", cat(before != nullptr ? "insert" : "add", " rule ", chain.name,
                       before != nullptr ? " position " + before->place : "",
                       direction != 0 ? cat(' ', direction, "ifname \"", instance_link_prefix, "*\"") : "",
                       " meta mark & ", mark, " == ", mark, R"( counter accept comment "berth")")};
  }
  return words(cat(chain.tool, " -w ",
                   before != nullptr ? cat("-I ", chain.name, ' ', before->place) : "-A " + chain.name, " -", direction,
                   ' ', instance_link_prefix, "+ -m mark --mark ", mark, '/', mark,
                   " -m comment --comment berth -j ACCEPT"));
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

bool any_rule_mentions(const FilterChains& chains, std::string_view part, bool only_firewallds) {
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

const FilterRule* FilterChain::first_fallback() const {
  const auto found = std::ranges::find_if(rules, is_fallback);
  return found != rules.end() ? &*found : nullptr;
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
    if (parts[0] == "-A")
      chain.rules.push_back({join({parts.begin() + 2, parts.end()}, " "), cat(chain.rules.size() + 1)});
  }
  return chains;
}

bool filters_input(const FilterChains& chains) {
  return std::ranges::any_of(chains, [](const FilterChain& chain) {
    return chain.hook == Hook::input && (chain.drops || !std::ranges::all_of(chain.rules, is_exception));
  });
}

std::optional<InputPolicy> input_policy_of(const FilterChains& chains) {
  const auto strict = std::ranges::find_if(chains, [](const FilterChain& chain) {
    const bool ufw_allows = !chain.drops && any_rule_mentions({chain}, "-after-input", false);
    return chain.hook == Hook::input && chain.refuses_by_default() && !ufw_allows;
  });
  if (strict == chains.end()) return std::nullopt;
  InputPolicy policy{strict->tool, strict->name};
  if (strict->name == "ip filter INPUT") policy = {"iptables", "INPUT"};
  if (any_rule_mentions({*strict}, "-before-input", false)) policy = {"ufw"};
  if (strict->is_firewallds() || any_rule_mentions({*strict}, "INPUT_ZONES", false)) policy = {"firewalld"};
  for (const FilterChain& chain : chains) {
    const std::string name = lower(chain.name);
    if (chain.hook == Hook::forward || mentions(name, "forward") || mentions(name, "fwd") || mentions(name, "output") ||
        mentions(name, "docker"))
      continue;
    for (const FilterRule& rule : chain.rules) add_open_ports(policy.open, rule);
  }
  return policy;
}

std::vector<Command> commands_to_make_way(const FilterChains& chains) {
  std::vector<Command> commands;
  for (const FilterChain& chain : chains) {
    for (const Exception& exception : exceptions_for(chain)) {
      if (std::ranges::none_of(chain.rules, [&exception](const FilterRule& rule) { return is(rule, exception); }))
        commands.push_back(command_to_add(chain, exception));
    }
  }
  if (std::ranges::any_of(chains, &FilterChain::is_firewallds) && !is_in_a_zone(chains))
    add_zone_commands(commands, "add");
  return commands;
}

std::vector<Command> commands_to_withdraw(const FilterChains& chains) {
  std::vector<Command> commands;
  for (const FilterChain& chain : chains) {
    // Backwards, since iptables numbers the rules anew.
    for (auto rule = chain.rules.rbegin(); rule != chain.rules.rend(); ++rule) {
      if (!is_exception(*rule)) continue;
      commands.push_back(chain.tool == "nft" ? Command{"nft", cat("delete rule ", chain.name, " handle ", rule->place)}
                                             : Command{chain.tool, "-w", "-D", chain.name, rule->place});
    }
  }
  if (is_in_a_zone(chains)) add_zone_commands(commands, "remove");
  return commands;
}

}  // namespace berth::network
