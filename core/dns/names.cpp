#include "core/dns/names.hpp"

#include "support/text.hpp"

namespace berth {

using Kind = Verdict::Kind;

Names::Names(NameTable table) : table_(std::move(table)), subnets_{Subnet::parse(table_.subnet).value_or({})} {
  for (const std::string& subnet : table_.peer_subnets) subnets_.push_back(Subnet::parse(subnet).value_or({}));
  for (size_t index = 0; index < table_.askers.size(); ++index) {
    for (const std::string& address : table_.askers[index].addresses)
      askers_[Address::parse(address).value_or({})] = index;
  }
  for (size_t index = 0; index < table_.entries.size(); ++index) {
    for (const std::string& name : table_.entries[index].names) entries_.emplace(lower(name), index);
  }
}

// DNS follows the same relation as the firewall: a name exists for those who share a network with it.
std::optional<Verdict> Names::find(const Askers& asker, Address source, const std::string& name,
                                   const std::string& project) const {
  std::optional<Verdict> verdict;
  bool own_name = false;
  const auto [first, last] = entries_.equal_range(asker.links.contains(name) ? asker.links.at(name) : name);
  for (auto found = first; found != last; ++found) {
    const NameEntry& entry = table_.entries[found->second];
    if (!contains(asker.networks, entry.network) || (!project.empty() && entry.project != project)) continue;
    if (!verdict) verdict = {Kind::found};
    for (const std::string& address : entry.addresses)
      verdict->addresses.push_back(Address::parse(address).value_or({}));
    own_name = own_name || (entry.project == asker.project && entry.service == asker.service);
  }
  if (!verdict) return verdict;
  std::vector<Address>& addresses = verdict->addresses;
  std::sort(addresses.begin(), addresses.end());
  addresses.erase(std::unique(addresses.begin(), addresses.end()), addresses.end());
  // Many programs look themselves up while they start, before they can be healthy.
  if (own_name && addresses.empty()) addresses.push_back(source);
  return verdict;
}

Verdict Names::decide_qualified(const Askers* asker, Address source, std::string_view name) const {
  if (asker == nullptr) return {Kind::refused};
  const size_t dot = name.rfind('.');
  const std::string project(name.substr(dot + 1));
  const std::string label(dot == std::string_view::npos ? "" : name.substr(0, dot));
  if (auto found = find(*asker, source, label, project)) return *found;
  if (project != asker->project) return {Kind::refused};
  // The search suffix is the asker's own project, even for a name on a shared network.
  return find(*asker, source, label, {}).value_or(Verdict{label.empty() ? Kind::found : Kind::no_such_name});
}

bool Names::is_own_reverse_name(const std::string& name) const {
  if (!name.ends_with(".in-addr.arpa")) return false;
  const Strings labels = split(name, '.');
  if (labels.size() != 6) return false;
  const auto address = Address::parse(join({labels[3], labels[2], labels[1], labels[0]}, "."));
  return address &&
         std::any_of(subnets_.begin(), subnets_.end(), [&](const Subnet& it) { return it.contains(*address); });
}

Verdict Names::decide(Address source, const std::string& name, bool about_zone) const {
  const auto known = askers_.find(source);
  const Askers* asker = known != askers_.end() ? &table_.askers[known->second] : nullptr;
  if (name == internal_domain) return {Kind::refused};
  if (name.ends_with(cat('.', internal_domain))) {
    return decide_qualified(asker, source, std::string_view(name).substr(0, name.size() - internal_domain.size() - 1));
  }
  if (asker != nullptr) {
    if (auto found = find(*asker, source, name, asker->project)) return *found;
    if (auto found = find(*asker, source, name, {})) return *found;
  }
  // The answer is the same whether or not another project has the name. It is not REFUSED, which musl would wait out.
  const bool bare = !name.empty() && !contains(name, '.') && (!about_zone || entries_.contains(name));
  if (bare || is_own_reverse_name(name) || (asker != nullptr && asker->internal)) return {Kind::no_such_name};

  // A query is itself a way out, so one for any other name is not passed on.
  const auto limited = table_.allowed_names.find(source.text());
  Verdict verdict{.kind = Kind::forward, .grant = limited != table_.allowed_names.end()};
  if (verdict.grant && !AllowList{.names = limited->second}.allows(name)) return {Kind::no_such_name};
  for (const std::string& server :
       asker != nullptr && !asker->upstreams.empty() ? asker->upstreams : table_.upstreams) {
    if (const auto endpoint = Endpoint::parse(server, 53)) verdict.upstreams.push_back(*endpoint);
  }
  return verdict;
}

}  // namespace berth
