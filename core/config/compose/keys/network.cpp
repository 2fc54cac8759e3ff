// SPDX-License-Identifier: Apache-2.0
// Networks, ports and names.
#include "core/config/compose/keys/keys.hpp"
#include "support/text.hpp"

namespace berth::config::compose {
namespace {

constexpr std::string_view bridge_option = "com.docker.network.bridge.";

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
  const std::string& host_ip = node.text_of("host_ip");
  if (contains(host_ip, ':')) return reader.refuse(node, "ports are published on IPv4 only");
  Port& port = reader.spec.ports.emplace_back(Port{target, *first, *last, host_ip == "0.0.0.0" ? "" : host_ip});
  port.protocol = *protocol;
  return {};
}

Result<> read_membership(ServiceReader& reader, const Yaml& node) {
  Membership& membership = reader.spec.networks[node.key];
  membership.internal = reader.out.spec.networks[node.key].internal;
  // A replica has one link and one address, whatever its networks, so they have no order.
  reader.read(node, ignoring("priority gw_priority", {{"aliases", into(membership.aliases, &Yaml::as_strings)}}));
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
  const auto [host, address] = cut(node.text, '=');
  std::string& addresses = reader.spec.extra_hosts[std::string(host)];
  addresses.append(addresses.empty() ? "" : " ").append(address.value_or(""));
  return {};
}

Result<> read_name_server(ServiceReader& reader, const Yaml& node) {
  if (contains(node.text, ':')) return reader.refuse(node, "dns: ", quote(node.text), " is not an IPv4 address");
  reader.spec.dns.push_back(node.text);
  return {};
}

void drop_unpublished_ports(ServiceReader& reader) {
  ServiceSpec& spec = reader.spec;
  const bool enclosed =
      !spec.networks.empty() && std::ranges::all_of(spec.networks, [](const auto& it) { return it.second.internal; });
  // On the host's network, a port that is published as itself is where the file says it is.
  const size_t dropped = std::erase_if(spec.ports, [&](const Port& port) {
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
          {"dns", reader.each(reader.by(read_name_server))},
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

void declare_networks(const ComposeProject& project, ProjectSpec& spec, Strings& refusals) {
  for (const Yaml& node : project.document["networks"].children) {
    const KeyReader reader("network", node, refusals);
    NetworkSpec& network = spec.networks[node.key];
    // Of a bridge's options, those values that describe berth's networks too.
    const Readers options{{cat(bridge_option, "enable_icc"), reader.one_of("true 1")},
                          {cat(bridge_option, "enable_ip_masquerade"), reader.one_of("true 1")},
                          {cat(bridge_option, "host_binding_ipv4"), reader.one_of("0.0.0.0")},
                          {"com.docker.network.enable_ipv6", reader.one_of("false 0")}};
    const auto option = [&](const Yaml& it) {
      return options.contains(it.key) ? options.at(it.key)(it) : reader.refuse(it, "berth does not support this");
    };
    const auto addresses = [&reader](const Yaml& ipam) {
      const bool usual = ipam["config"].children.empty() && ipam["options"].children.empty() &&
                         contains(Strings{"", "default"}, ipam.text_of("driver"));
      return usual ? Result<>() : reader.refuse(ipam, "berth does not support this");
    };
    Readers readers = declaration_readers(project, node, network);
    readers.merge(Readers{{"internal", into(network.internal, is_true)},
                          {"attachable", ignore},  // Every bridge network is.
                          {"enable_ipv4", reader.one_of("true")},
                          {"driver", reader.one_of("bridge")},
                          {"driver_opts", reader.each(option)},
                          {"ipam", addresses}});
    // As in Compose, these say how to make a network, and an external one is not made.
    if (network.external) readers = ignoring("driver driver_opts ipam enable_ipv4 enable_ipv6", std::move(readers));
    reader.read(node, readers);
  }
}

}  // namespace berth::config::compose
