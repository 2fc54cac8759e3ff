// SPDX-License-Identifier: Apache-2.0
// The top-level section `networks`.
#include "core/config/compose/keys/keys.hpp"
#include "support/text.hpp"

namespace berth::config::compose {
namespace {

Yaml::Visit subnet_into(Addressing& addressing, const KeyReader& reader) {
  return [&addressing, &reader](const Yaml& node) -> Result<> {
    if (node.kind != Yaml::Kind::map) return reader.refuse(node, "write each entry as a map, with a subnet");
    NetworkSubnet given;
    const auto reserve = [&given](const Yaml& it) { return into(given.reserved.emplace_back(), &Yaml::as_string)(it); };
    reader.read(node, {{"subnet", into(given.subnet, &Yaml::as_string)},
                       {"gateway", into(given.gateway, &Yaml::as_string)},
                       {"ip_range", into(given.ip_range, &Yaml::as_string)},
                       {"aux_addresses", reader.each(reserve)}});
    if (given == NetworkSubnet{}) return {};  // As from a variable that is not set.
    if (const auto pool = Pool::of(given); !pool) return reader.refuse(node, pool.error().message);
    addressing.subnets.push_back(std::move(given));
    return {};
  };
}

Readers driver_options(Addressing& addressing, const KeyReader& reader, Strings& warnings) {
  constexpr std::string_view bridge = "com.docker.network.bridge.";
  const auto mtu = [&addressing, &reader](const Yaml& node) -> Result<> {
    const auto number = parse_integer<int>(node.text);
    if (!number) return reader.refuse(node, quote(node.text), " is not a number of bytes");
    addressing.mtu = *number;
    return {};
  };
  const auto ipv6 = [&addressing, &reader](const Yaml& node) {
    addressing.ipv6 = addressing.ipv6 || node.text == "true" || node.text == "1";
    return reader.one_of("true 1 false 0")(node);
  };
  const auto name = [&warnings, &reader](const Yaml& node) {
    warnings.push_back(cat(reader.about(node), "berth routes and makes no bridge, so a firewall rule that names ",
                           quote(node.text), " matches nothing; name the network's subnet in it"));
    return Result<>();
  };
  // Of the first three, those values that describe berth's networks too.
  return {{cat(bridge, "enable_icc"), reader.one_of("true 1")},
          {cat(bridge, "enable_ip_masquerade"), reader.one_of("true 1")},
          {cat(bridge, "host_binding_ipv4"), reader.one_of("0.0.0.0")},
          {cat(bridge, "name"), name},
          {"com.docker.network.driver.mtu", mtu},
          {"com.docker.network.enable_ipv6", ipv6}};
}

}  // namespace

void declare_networks(const ComposeProject& project, RunnableProject& out, Strings& refusals) {
  for (const Yaml& node : project.document["networks"].children) {
    const KeyReader reader("network", node, refusals);
    NetworkSpec& network = out.spec.networks[node.key];
    Addressing& addressing = network.addressing;
    const Readers options = driver_options(addressing, reader, out.warnings);
    const auto option = [&](const Yaml& it) {
      return options.contains(it.key) ? options.at(it.key)(it) : reader.refuse(it, "berth does not support this");
    };
    const auto enable_ipv6 = [&addressing](const Yaml& it) {
      addressing.ipv6 = addressing.ipv6 || it.text == "true";
      return Result<>();
    };
    const auto ipam_driver = [&reader](const Yaml& it) {
      return it.text.empty() ? Result<>() : reader.one_of("default")(it);
    };
    Readers readers = declaration_readers(project, node, network);
    // As in Compose, these say how to make a network, and an external one is not made.
    if (network.external) readers = ignoring("driver driver_opts ipam enable_ipv4 enable_ipv6", std::move(readers));
    readers.merge(Readers{
        {"internal", into(network.internal, is_true)},
        {"attachable", ignore},  // Every bridge network is.
        {"enable_ipv4", reader.one_of("true")},
        {"enable_ipv6", enable_ipv6},
        {"driver", reader.one_of("bridge")},
        {"driver_opts", reader.each(option)},
        {"ipam", reader.nested({{"driver", ipam_driver}, {"config", reader.each(subnet_into(addressing, reader))}})}});
    reader.read(node, readers);
    if (const auto valid = validate(addressing); !valid) reader.note(reader.refuse(node, valid.error().message));
    if (!addressing.ipv6 &&
        std::ranges::any_of(addressing.subnets, [](const auto& it) { return contains(it.subnet, ':'); }))
      out.warnings.push_back(reader.about(node["ipam"]) +
                             "as on Docker, an IPv6 subnet has no effect without enable_ipv6");
  }
}

}  // namespace berth::config::compose
