// SPDX-License-Identifier: Apache-2.0
#include "core/policy/resources/network_resolution.hpp"

#include <set>

#include "core/policy/resources/addresses.hpp"

namespace berth::policy {
namespace {

/// With the default network spelt out.
std::map<std::string, Membership> memberships_of(const ServiceSpec& spec) {
  const bool on_default = spec.networks.empty() && spec.network_service.empty() && !networks_of({}, spec).empty();
  return on_default ? std::map<std::string, Membership>{{"default", {}}} : spec.networks;
}

bool pools_differ(const Addressing& a, const Addressing& b) { return a.subnets != b.subnets || a.ipv6 != b.ipv6; }

class NetworkResolver {
 public:
  NetworkResolver(Deployment& deployment, const Requester& requester, Catalog& catalog)
      : deployment_(deployment),
        requester_(requester),
        catalog_(catalog),
        names_(requester, catalog.all_networks(), catalog.networks) {}

  Result<> run() {
    std::map<std::string, NetworkSpec> used;
    for (const auto& [service, spec] : deployment_.spec.services)
      BERTH_TRY(about(deployment_, service, add_declarations(spec, used)));
    // Those with a name first: each stays the network that it is, even when its key has passed to another.
    for (const bool named : {true, false}) {
      for (const auto& [key, declaration] : used) {
        const std::string name = name_asked(requester_.project, key, declaration);
        if (name.empty() == named) continue;
        declared_[key] = BERTH_TRY(about(key, declaration, network_for(key, name, declaration)));
        taken_.insert(declared_[key].key());
      }
    }
    for (const auto& [key, declaration] : used) {
      if (const auto room = check_subnets(declared_.at(key), catalog_); !room)
        BERTH_TRY(about(key, declaration, Result<NetworkRecord>(room.error())));
    }
    for (auto& [service, spec] : deployment_.spec.services) BERTH_TRY(about(deployment_, service, join_networks(spec)));
    return {};
  }

 private:
  Result<> add_declarations(const ServiceSpec& spec, std::map<std::string, NetworkSpec>& used) const {
    for (const auto& [key, membership] : memberships_of(spec)) {
      if (!membership.project.empty() || contains(key, '/'))
        return invalid("a network cannot name its project; declare it, with its `name`");
      if (membership.external) continue;
      const NetworkRecord* own = names_.own(key);
      if (deployment_.spec.networks.contains(key)) {
        used[key] = deployment_.spec.networks.at(key);
      } else if (deployment_.whole_file && (own == nullptr || own->declared)) {
        used[key].internal |= membership.internal;
      }
    }
    return {};
  }

  Result<NetworkRecord> network_for(const std::string& key, const std::string& name, const NetworkSpec& declaration) {
    if (declaration.external) return external_network(name);
    const NetworkRecord* own = is_taken(key) ? nullptr : names_.own(key);
    const NetworkRecord* found = nullptr;
    if (own != nullptr && (name.empty() || own->inherited)) {
      found = own;
    } else {
      found = name.empty() ? names_.called(cat(requester_.project, '_', key)) : BERTH_TRY(names_.find(name, false));
    }
    const bool is_another = found != nullptr && found != own && found->given_name != name;
    if (found != nullptr && (is_another || !names_.is_own(*found))) {
      if (!declaration.addressing.empty() && declaration.addressing != found->addressing)
        return fail(Status::conflict, found->full_name(), " exists already, with other subnets, IPv6 or MTU");
      if (!declaration.internal || found->internal) return *found;
      return fail(Status::conflict, found->full_name(), " exists already, and is not internal");
    }
    if (found != nullptr) return declare(*found, name, declaration);
    const std::string place =
        ResourceNames<NetworkRecord>::free_name(key, [this](const std::string& it) { return is_taken(it); });
    return declare(names_.own(place) != nullptr ? *names_.own(place) : names_.unsaved(place), name, declaration);
  }

  Result<NetworkRecord> external_network(const std::string& name) {
    if (const NetworkRecord* found = BERTH_TRY(names_.find(name, true))) {
      NetworkRecord record = *found;
      record.declared = false;
      return names_.is_own(record) ? names_.keep(record) : *found;
    }
    if (name == "host" || name == "none") return invalid("write `network_mode: ", name, "` instead");
    // One that `-p PROJECT network create` made.
    if (names_.own(name) == nullptr || names_.own(name)->declared) return names_.missing(name);
    NetworkRecord record = *names_.own(name);
    BERTH_TRY(names_.give_name(record, name, true));
    return names_.keep(record);
  }

  Result<NetworkRecord> declare(NetworkRecord record, const std::string& name, const NetworkSpec& declaration) {
    if (record.has_shared_name() && record.given_name != name) {
      if (requester_.by_token && !name.empty()) return invalid("a project's token cannot rename ", record.given_name);
      if (!requester_.by_token) BERTH_TRY(requester_.check_unshared(record, "the name"));
    }
    if (record.internal != declaration.internal) BERTH_TRY(requester_.check_unshared(record, "`internal`"));
    if (record.addressing != declaration.addressing) BERTH_TRY(requester_.check_unshared(record, "the addressing"));
    // A subnet takes its addresses from the whole node.
    if (requester_.by_token && !declaration.addressing.subnets.empty() &&
        pools_differ(record.addressing, declaration.addressing))
      return invalid("a project's token cannot choose a subnet");
    if (!name.empty()) {
      BERTH_TRY(names_.give_name(record, name, false));
      if (record.name_is_local && !requester_.by_token) names_.warn(name, "to join the other, run `berth down` first");
    } else if (!requester_.by_token || !record.has_shared_name()) {
      record.given_name.clear();
      record.name_is_local = false;
    }
    // A request that declares nothing may come from a client that drops `name:`.
    record.inherited = record.inherited && deployment_.spec.networks.empty();
    record.by_token = record.by_token && requester_.by_token;
    record.declared = true;
    record.internal = declaration.internal;
    record.addressing = declaration.addressing;
    record.labels = declaration.labels;
    return names_.keep(record);
  }

  /// One that belongs to no project is made at its first use.
  Result<NetworkRecord> undeclared_network(const std::string& key, const Membership& membership) {
    if (membership.external && requester_.by_token) return names_.missing(key);
    const NetworkRecord* found = membership.external ? names_.called(key) : names_.own(key);
    if (found != nullptr) return *found;
    if (membership.external) return names_.keep({{.name = key, .given_name = key, .ownerless = true}});
    NetworkRecord record = names_.unsaved(key);
    record.declared = true;
    record.internal = membership.internal;
    return names_.keep(record);
  }

  Result<> join_networks(ServiceSpec& spec) {
    std::map<std::string, Membership> joined;  // By the network's key.
    spec.network_names.clear();
    for (const auto& [key, asked] : memberships_of(spec)) {
      const bool is_declared = declared_.contains(key) && !asked.external;
      const NetworkRecord network = is_declared ? declared_.at(key) : BERTH_TRY(undeclared_network(key, asked));
      Membership& membership = joined[network.key()];
      membership.aliases.insert(membership.aliases.end(), asked.aliases.begin(), asked.aliases.end());
      // Without a declaration, each service says for itself whether one of the project's networks is internal.
      const bool is_its_choice = names_.is_own(network) && network.declared && !deployment_.spec.networks.contains(key);
      membership.internal |= asked.internal || (network.internal && !is_its_choice);
      membership.external = network.ownerless;
      membership.addressing = network.addressing;
      if (!asked.ipv4_address.empty()) membership.ipv4_address = asked.ipv4_address;
      if (!asked.ipv6_address.empty()) membership.ipv6_address = asked.ipv6_address;
      BERTH_TRY(check_fixed_addresses(membership).within("network ", key));
      if (!names_.is_own(network)) membership.project = network.project;
      if (!network.ownerless && !network.given_name.empty()) spec.network_names[network.key()] = network.given_name;
    }
    std::map<std::string, Membership> networks;
    for (const auto& [key, membership] : joined) {
      const std::string name = key.substr(key.find('/') + 1);
      const bool clashes = membership.external && joined.contains(cat(requester_.project, '/', name));
      networks[clashes || !membership.project.empty() ? key : name] = membership;
    }
    const bool is_plain_default = networks.contains("default") && !networks.at("default").internal &&
                                  !networks.at("default").external && networks.at("default").addressing.empty();
    if (!spec.networks.empty() || !is_plain_default) spec.networks = std::move(networks);
    return {};
  }

  [[nodiscard]] bool is_taken(const std::string& name) const {
    return taken_.contains(cat(requester_.project, '/', name));
  }

  Deployment& deployment_;
  const Requester& requester_;
  Catalog& catalog_;
  ResourceNames<NetworkRecord> names_;
  std::map<std::string, NetworkRecord> declared_;  ///< By the request's key.
  std::set<std::string> taken_;                    ///< Their own keys.
};

}  // namespace

Result<> resolve_networks(Deployment& deployment, const Requester& requester, Catalog& catalog) {
  return NetworkResolver(deployment, requester, catalog).run();
}

}  // namespace berth::policy
