// SPDX-License-Identifier: Apache-2.0
#include "core/dns/names.hpp"

#include <set>

#include "support/text.hpp"

namespace berth::dns {
namespace {

using Kind = Verdict::Kind;

/// That of a name such as 4.3.2.1.in-addr.arpa, or of 32 digits under ip6.arpa.
std::optional<Address> reversed_address(const std::string& name) {
  const bool ipv6 = name.ends_with(".ip6.arpa");
  if (!ipv6 && !name.ends_with(".in-addr.arpa")) return std::nullopt;
  const Strings labels = split(name, '.');
  const size_t count = ipv6 ? 32 : 4;
  if (labels.size() != count + 2) return std::nullopt;
  std::string text;
  for (size_t left = count; left > 0; --left)
    text += cat(left == count ? "" : !ipv6 ? "." : left % 4 == 0 ? ":" : "", labels[left - 1]);
  const auto address = Address::parse(text);
  return address ? std::optional(*address) : std::nullopt;
}

bool fits_in_a_message(std::string_view name) {
  const Strings labels = split(name, '.');
  return !labels.empty() && name.size() <= 253 &&
         std::ranges::all_of(labels, [](const std::string& label) { return !label.empty() && label.size() <= 63; });
}

std::vector<Address> parse_addresses(const Strings& texts) {
  std::vector<Address> addresses;
  for (const std::string& text : texts) addresses.push_back(Address::parse(text).value_or({}));
  return addresses;
}

template <class Item>
Unchanged copy_changed(const std::vector<Item>& before, const std::vector<Item>& after, std::vector<Item>& changed) {
  const auto [old_begin, begin] = std::ranges::mismatch(before, after);
  const auto end =
      std::mismatch(before.rbegin(), std::reverse_iterator(old_begin), after.rbegin(), std::reverse_iterator(begin))
          .second.base();
  changed.assign(begin, end);
  return {static_cast<uint32_t>(begin - after.begin()), static_cast<uint32_t>(after.end() - end)};
}

template <class Item>
void fill_in(std::vector<Item>& changed, Unchanged same, std::vector<Item> before) {
  if (size_t{same.first} + same.last > before.size()) return;
  const auto gap = before.erase(before.begin() + same.first, before.end() - same.last);
  before.insert(gap, std::move_iterator(changed.begin()), std::move_iterator(changed.end()));
  changed = std::move(before);
}

}  // namespace

NameTable NameTable::since(const NameTable& last) const {
  NameTable message{subnet, upstreams, {}, {}, allowed_names, peer_subnets};
  message.same_entries = copy_changed(last.entries, entries, message.entries);
  message.same_clients = copy_changed(last.clients, clients, message.clients);
  return message;
}

void NameTable::update(NameTable message) {
  fill_in(message.entries, std::exchange(message.same_entries, {}), std::move(entries));
  fill_in(message.clients, std::exchange(message.same_clients, {}), std::move(clients));
  *this = std::move(message);
}

Names::Names(NameTable table) : table_(std::move(table)), subnets_{Subnet::parse(table_.subnet).value_or({})} {
  for (const std::string& subnet : table_.peer_subnets) subnets_.push_back(Subnet::parse(subnet).value_or({}));
  for (size_t index = 0; index < table_.clients.size(); ++index) {
    for (const Address address : parse_addresses(table_.clients[index].addresses)) clients_[address] = index;
  }
  std::set<std::tuple<std::string_view, std::string_view, std::string_view>> served;
  for (const NameEntry& entry : table_.entries)
    if (!entry.addresses.empty()) served.emplace(entry.project, entry.service, entry.network);
  for (size_t index = 0; index < table_.entries.size(); ++index) {
    const NameEntry& entry = table_.entries[index];
    const bool falls_back = !served.contains({entry.project, entry.service, entry.network});
    answers_.push_back(parse_addresses(falls_back ? entry.fallback : entry.addresses));
    add_to_index(index);
  }
}

void Names::add_to_index(size_t index) {
  const NameEntry& entry = table_.entries[index];
  if (!entry.network_name.empty()) network_suffixes_.emplace(entry.network, '.' + lower(entry.network_name));
  for (const std::string& name : entry.names) targets_.emplace(lower(name), Target{index});
  const auto is_the_services = [&entry](const std::string& name) {
    return std::ranges::any_of(entry.names, [&name](const std::string& own) { return lower(own) == name; });
  };
  for (size_t number = 0; number < entry.containers.size(); ++number) {
    const NamedContainer& container = entry.containers[number];
    const Address address = Address::parse(container.address).value_or({});
    if (!container.names.empty()) containers_.emplace(address, std::pair(index, number));
    for (const std::string& written : container.names) {
      // A host name that is the service's name too must not lead around the health checks.
      if (std::string name = lower(written); !is_the_services(name))
        targets_.emplace(std::move(name), Target{index, address});
    }
  }
}

// DNS follows the same relation as the firewall: a name exists for those who share a network with it.
std::optional<Verdict> Names::find_on(std::span<const std::string> networks, const Lookup& lookup,
                                      std::string_view name) const {
  std::optional<Verdict> verdict;
  bool own_name = false;
  const auto [first, last] = targets_.equal_range(name);
  for (auto found = first; found != last; ++found) {
    const auto& [index, container] = found->second;
    const NameEntry& entry = table_.entries[index];
    if (!contains(networks, entry.network) || (!lookup.project.empty() && entry.project != lookup.project)) continue;
    if (!verdict) verdict = {Kind::found};
    if (container) {
      verdict->addresses.push_back(*container);
    } else {
      verdict->addresses.insert(verdict->addresses.end(), answers_[index].begin(), answers_[index].end());
    }
    own_name = own_name || (entry.project == lookup.client->project && entry.service == lookup.client->service);
  }
  if (!verdict) return verdict;
  std::vector<Address>& addresses = verdict->addresses;
  std::ranges::sort(addresses);
  addresses.erase(std::unique(addresses.begin(), addresses.end()), addresses.end());
  // Many programs look themselves up while they start, before they can be healthy.
  if (own_name && addresses.empty()) addresses.push_back(lookup.source);
  return verdict;
}

std::optional<Verdict> Names::find(const Lookup& lookup, const std::string& name) const {
  const ClientGroup& client = *lookup.client;
  if (auto found = find_on(client.networks, lookup, client.links.contains(name) ? client.links.at(name) : name))
    return found;
  for (const std::string& network : client.networks) {
    const auto suffix = network_suffixes_.find(network);
    if (suffix == network_suffixes_.end() || !name.ends_with(suffix->second)) continue;
    const std::string_view stem = std::string_view(name).substr(0, name.size() - suffix->second.size());
    if (auto found = find_on({&network, 1}, lookup, stem)) return found;
  }
  return std::nullopt;
}

Verdict Names::decide_qualified(const ClientGroup* client, Address source, std::string_view name) const {
  if (client == nullptr) return {Kind::refused};
  const size_t dot = name.rfind('.');
  const std::string_view project = name.substr(dot + 1);
  const std::string label(dot == std::string_view::npos ? "" : name.substr(0, dot));
  auto found = find({client, source, project}, label);
  if (project != client->project) return found.value_or(Verdict{Kind::refused});
  // The search suffix is the client's own project, even for a name on a shared network.
  if (!found) found = find({client, source}, label);
  if (!found) return {label.empty() ? Kind::found : Kind::no_such_name};
  if (fits_in_a_message(label)) found->short_name = label;
  return *found;
}

Verdict Names::decide_reverse(const ClientGroup* client, Address address) const {
  const auto [first, last] = containers_.equal_range(address);
  for (auto found = first; client != nullptr && found != last; ++found) {
    const NameEntry& entry = table_.entries[found->second.first];
    if (!contains(client->networks, entry.network)) continue;
    const std::string& name = entry.containers[found->second.second].names.front();
    for (const std::string& form : {cat(name, '.', entry.network_name), name})
      if (fits_in_a_message(form)) return {.kind = Kind::found, .container_name = form};
  }
  return {Kind::no_such_name};
}

Verdict Names::decide(Address source, const std::string& name) const {
  const auto known = clients_.find(source);
  const ClientGroup* client = known != clients_.end() ? &table_.clients[known->second] : nullptr;
  if (name == internal_domain) return {Kind::refused};
  if (name.ends_with(cat('.', internal_domain)))
    return decide_qualified(client, source, std::string_view(name).substr(0, name.size() - internal_domain.size() - 1));
  if (client != nullptr) {
    if (auto found = find({client, source, client->project}, name)) return *found;
    if (auto found = find({client, source}, name)) return *found;
  }
  const auto address = reversed_address(name);
  if (address && std::ranges::any_of(subnets_, [&address](const Subnet& it) { return it.contains(*address); }))
    return decide_reverse(client, *address);
  // From here the answer is the same whether or not another project has the name. A query is itself a way out, so one
  // that may not leave is NXDOMAIN, and not REFUSED, which musl would wait out.
  if (client != nullptr && client->internal) return {Kind::no_such_name};
  const auto limited = table_.allowed_names.find(source.text());
  Verdict verdict{.kind = Kind::forward, .grant = limited != table_.allowed_names.end()};
  if (verdict.grant && !AllowList{.names = limited->second}.allows(name)) return {Kind::no_such_name};
  for (const std::string& server :
       client != nullptr && !client->upstreams.empty() ? client->upstreams : table_.upstreams) {
    if (const auto endpoint = Endpoint::parse(server, 53)) verdict.upstreams.push_back(*endpoint);
  }
  // With nobody to ask, a short name can only have been a service's.
  return verdict.upstreams.empty() && !contains(name, '.') ? Verdict{Kind::no_such_name} : verdict;
}

}  // namespace berth::dns
