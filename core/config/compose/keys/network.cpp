// SPDX-License-Identifier: Apache-2.0
// A service's networks, ports and names.
#include "core/config/compose/keys/keys.hpp"
#include "core/model/syntax/short_syntax.hpp"
#include "support/text.hpp"

namespace berth::config::compose {
namespace {

/// Makes one entry of the ports that were written as one range. The grammar has spelt them out.
void add_port(ServiceReader& reader, const ServicePort& port, const Yaml& node) {
  ServicePorts& ports = reader.spec.ports;
  const std::string place = node.place.text();
  const bool same_item = std::exchange(reader.last_port_place, place) == place && !ports.empty();
  if (!same_item || !ports.back().extend_by(port)) ports.push_back(port);
}

Result<> read_port(ServiceReader& reader, const Yaml& node) {
  // The last three are for Swarm, or describe the port to people.
  reader.read(node, ignoring("target published host_ip protocol mode name app_protocol"));
  const std::string published = node.text_of("published").empty() ? "0" : node.text_of("published");
  const auto [first_text, last_text] = cut(published, '-');
  const auto first = parse_integer<uint16_t>(first_text);
  const auto last = parse_integer<uint16_t>(last_text.value_or("0"));
  if (!first || !last) return reader.refuse(node, "ports: ", quote(published), " is not a port to publish on");
  const auto target = static_cast<uint16_t>(BERTH_TRY(node["target"].as_integer(1, UINT16_MAX)));
  const auto protocol = enum_from<Protocol>(lower(node.text_of("protocol")));
  if (!protocol) return reader.refuse(node, "ports: ", protocol.error().message);
  ServicePort port{target, *first, *last, node.text_of("host_ip"), *protocol};
  if (const auto address = Address::parse(port.host_ip)) port.host_ip = address->text();
  port.ipv4_only = port.host_ip == "0.0.0.0";
  if (port.ipv4_only) port.host_ip.clear();
  add_port(reader, port, node);
  return {};
}

Result<> read_mac_address(ServiceReader& reader, const Yaml& node) {
  std::string& known = reader.spec.mac_address;
  if (node.text.empty()) return {};
  if (!known.empty() && known != lower(node.text))
    return reader.refuse(node, "a container has one link for all its networks, and that already has ", known);
  known = lower(node.text);
  return {};
}

Result<> read_membership(ServiceReader& reader, const Yaml& node) {
  Membership& membership = reader.spec.networks[node.key];
  membership.internal = reader.out.spec.networks[node.key].internal;
  // A replica has one link and one way out, whatever its networks, so they have no order.
  reader.read(node, ignoring("priority gw_priority", {{"aliases", into(membership.aliases, &Yaml::as_strings)},
                                                      {"ipv4_address", into(membership.ipv4_address, &Yaml::as_string)},
                                                      {"ipv6_address", into(membership.ipv6_address, &Yaml::as_string)},
                                                      {"mac_address", reader.by(read_mac_address)}}));
  return {};
}

Result<> read_network_mode(ServiceReader& reader, const Yaml& node) {
  ServiceSpec& spec = reader.spec;
  const auto [kind, name] = cut(node.text, ':');
  spec.network_host = node.text == "host";
  spec.network_none = node.text == "none";
  if (name && (kind == "service" || kind == "container")) {
    spec.network_service = BERTH_TRY(reader.other_service(node, kind, *name));
  } else if (node.text == "bridge" || node.text == "default") {
    spec.networks["bridge"].external = true;
  } else if (!spec.network_host && !spec.network_none && !node.text.empty()) {
    return reader.refuse(node, quote(node.text), " is not supported; use host, none, bridge or service:NAME");
  }
  return {};
}

Result<> read_link(ServiceReader& reader, const Yaml& node) {
  if (const auto [service, alias] = cut(node.text, ':'); alias) reader.spec.links[std::string(*alias)] = service;
  return {};
}

Result<> read_host(ServiceReader& reader, const Yaml& node) {
  add_extra_host(reader.spec.extra_hosts, node.text);
  return {};
}

void drop_unpublished_ports(ServiceReader& reader) {
  ServiceSpec& spec = reader.spec;
  const bool enclosed =
      !spec.networks.empty() && std::ranges::all_of(spec.networks, [](const auto& it) { return it.second.internal; });
  // On the host's network, a port that is published as itself is where the file says it is.
  const size_t dropped = std::erase_if(spec.ports, [&](const ServicePort& port) {
    const bool moved = port.published != port.target || !port.host_ip.empty();
    return enclosed || spec.network_none || (spec.network_host && moved);
  });
  if (dropped == 0) return;
  reader.warn(reader.service["ports"], "as on Docker, the ports are not published, since the service ",
              spec.network_host   ? "listens on the host's network itself"
              : spec.network_none ? "has no network"
                                  : "is only on internal networks");
}

}  // namespace

Readers network_readers(ServiceReader& reader) {
  return {{"ports", reader.each(reader.by(read_port))},
          {"expose", into(reader.spec.expose, &Yaml::as_strings)},
          {"networks", reader.each(reader.by(read_membership))},
          {"network_mode", reader.by(read_network_mode)},
          {"links", reader.each(reader.by(read_link))},
          {"extra_hosts", reader.each(reader.by(read_host))},
          {"dns", into(reader.spec.dns, &Yaml::as_strings)},
          {"mac_address", reader.by(read_mac_address)},
          {"dns_search", into(reader.spec.dns_search, &Yaml::as_strings)},
          {"dns_opt", into(reader.spec.dns_options, &Yaml::as_strings)}};
}

void complete_network(ServiceReader& reader) {
  drop_unpublished_ports(reader);
  ServiceSpec& spec = reader.spec;
  if (spec.network_service.empty() || (spec.dns_search.empty() && spec.dns_options.empty())) return;
  reader.warn(reader.service[spec.dns_search.empty() ? "dns_opt" : "dns_search"],
              "as on Docker, this key has no effect, since the service uses the resolv.conf of ",
              quote(spec.network_service));
  spec.dns_search.clear();
  spec.dns_options.clear();
}

}  // namespace berth::config::compose
