// SPDX-License-Identifier: Apache-2.0
// core/dns: what the resolver knows, and how it decides. A resolver outlives its daemon, so these messages carry a
// version.
#pragma once

#include <span>

#include "core/model/syntax/egress.hpp"
#include "internal/fields.hpp"

namespace berth::dns {

inline constexpr int resolver_protocol_version = 2;
inline constexpr std::string_view internal_domain = "berth.internal";

/// The resolver has no right to change the firewall. To let an instance reach an address that it has just resolved, it
/// sends an empty datagram from the one to the other with this mark, which the firewall notes and drops.
inline constexpr uint32_t grant_mark = 0x62740001;
/// The source of that datagram, from the instance's first address. For IPv6 it is in 100::/64, which is for discarding.
constexpr Address grant_source(Address instance, bool ipv6) {
  return ipv6 ? Address{instance.value, {0x01000000, 0, 0}, true} : instance;
}

/// One running container of a service.
struct NamedContainer {
  std::string address;
  Strings names;  ///< Those that lead to it alone, healthy or not. A reverse lookup gives the first.

  bool operator==(const NamedContainer&) const = default;
  void fields(auto& field) { BERTH_FIELDS(field.required, address, names); }
};

/// A service, as it is known on one network.
struct NameEntry {
  std::string project;
  std::string service;
  std::string network;
  Strings names;
  Strings addresses;  ///< Of its healthy, running replicas.
  Strings fallback;   ///< Those to give while no entry of the service, from any node, has `addresses`.
  std::vector<NamedContainer> containers;
  std::string network_name;  ///< As users know it. Each name, the containers' too, also has the form NAME.NETWORK.

  bool operator==(const NameEntry&) const = default;
  void fields(auto& field) {
    BERTH_FIELDS(field.required, project, service, network, names, addresses);
    BERTH_FIELDS(field.optional, fallback, containers, network_name);
  }
};

/// Replicas that ask, healthy or not.
struct ClientGroup {
  std::string project;
  std::string service;
  Strings networks;
  Strings addresses;
  StringMap links;
  Strings upstreams;  ///< In place of the node's.
  bool internal = false;

  bool operator==(const ClientGroup&) const = default;
  void fields(auto& field) {
    BERTH_FIELDS(field.required, project, service, networks, addresses);
    BERTH_FIELDS(field.optional, links, upstreams, internal);
  }
};

/// How many items at each end of a list are as in the last message, and so are left out of this one.
struct Unchanged {
  uint32_t first = 0;
  uint32_t last = 0;

  [[nodiscard]] bool empty() const { return first == 0 && last == 0; }
  bool operator==(const Unchanged&) const = default;
  void fields(auto& field) { BERTH_FIELDS(field.optional, first, last); }
};

/// The daemon's one message. Each replaces the last.
struct NameTable {
  std::string subnet;
  Strings upstreams;
  std::vector<NameEntry> entries;
  std::vector<ClientGroup> clients;
  std::map<std::string, Strings> allowed_names;  ///< By the address of each instance whose egress is limited.
  Strings peer_subnets;  ///< The others in which containers have addresses, here or on other nodes.
  bool quit = false;
  Unchanged same_entries;
  Unchanged same_clients;

  /// This table, in the form to send after `last`.
  [[nodiscard]] NameTable since(const NameTable& last) const;
  /// Becomes the table that the message stands for.
  void update(NameTable message);

  bool operator==(const NameTable&) const = default;
  void fields(auto& field) {
    BERTH_FIELDS(field.always, subnet, upstreams, entries);
    field.always("askers", clients);
    BERTH_FIELDS(field.optional, allowed_names, peer_subnets, quit, same_entries, same_clients);
  }
};

/// The resolver's one message, on each new connection.
struct ResolverGreeting {
  int version = resolver_protocol_version;
  std::string address;
  int port = 0;
  int64_t network_namespace = 0;
  std::string error;

  void fields(auto& field) {
    field.required("version", version);
    BERTH_FIELDS(field.always, address, port, network_namespace);
    field.optional("error", error);
  }
};

struct Verdict {
  enum class Kind { found, no_such_name, refused, forward };
  Kind kind = Kind::refused;
  std::vector<Address> addresses;
  std::vector<Endpoint> upstreams;
  bool grant = false;          ///< The client may reach the answer's addresses only once they are granted.
  std::string container_name;  ///< The answer to a reverse lookup.
  std::string short_name;      ///< What the client was asked for, if it added the search suffix.
};

/// A table, indexed.
class Names {
 public:
  explicit Names(NameTable table);

  /// `name` is in lower case, with no final dot.
  [[nodiscard]] Verdict decide(Address source, const std::string& name) const;

 private:
  /// What a name leads to: the service of an entry, or one of its containers.
  struct Target {
    size_t entry = 0;
    std::optional<Address> container;
  };
  struct Lookup {
    const ClientGroup* client = nullptr;
    Address source;
    std::string_view project;  ///< The only one to look in, if any.
  };

  void add_to_index(size_t index);
  [[nodiscard]] std::optional<Verdict> find_on(std::span<const std::string> networks, const Lookup& lookup,
                                               std::string_view name) const;
  [[nodiscard]] std::optional<Verdict> find(const Lookup& lookup, const std::string& name) const;
  [[nodiscard]] Verdict decide_qualified(const ClientGroup* client, Address source, std::string_view name) const;
  [[nodiscard]] Verdict decide_reverse(const ClientGroup* client, Address address) const;

  NameTable table_;
  std::vector<Subnet> subnets_;
  std::map<Address, size_t> clients_;
  std::vector<std::vector<Address>> answers_;  ///< For each entry, its addresses or its fallback.
  std::multimap<std::string, Target, std::less<>> targets_;
  std::multimap<Address, std::pair<size_t, size_t>> containers_;  ///< An entry, and a place among its containers.
  StringMap network_suffixes_;                                    ///< By a network's key, a dot and its name.
};

}  // namespace berth::dns
