// SPDX-License-Identifier: Apache-2.0
#include "core/api/docker/network_request.hpp"

#include "core/api/docker/resource_names.hpp"
#include "core/base/digest.hpp"
#include "core/model/protocol/error_codes.hpp"
#include "core/model/syntax/names.hpp"

namespace berth::api::docker {
namespace {

Result<> read_network_options(const StringMap& options, NetworkSpec& spec) {
  constexpr std::string_view prefix = "com.docker.network.";
  for (const auto& [key, value] : options) {
    // Any others mean nothing to Docker's bridge driver either.
    if (!key.starts_with(prefix)) continue;
    const std::string name = key.substr(prefix.size());
    if (name == "driver.mtu") {
      spec.addressing.mtu = parse_integer<int>(value).value_or(-1);
    } else if (!contains(words("bridge.enable_icc bridge.enable_ip_masquerade enable_ipv4"), name) || value != "true") {
      return invalid("the network option ", printable(key), '=', printable(value), " is not supported by berth");
    }
  }
  if (!options.empty()) spec.annotations["docker.options"] = to_json(options).text();
  return {};
}

Result<> read_pools(const Fields& ipam, NetworkSpec& spec) {
  if (ipam.has("Driver") && ipam.text("Driver") != "default")
    return fail(Status::not_found, "there is no IPAM driver ", quote(ipam.text("Driver")), "; berth has only default");
  BERTH_TRY(refuse_settings(ipam, "Options"));
  Json shown;
  for (const Fields& pool : ipam.objects("Config")) {
    if (!pool.has("Subnet") && !pool.has("Gateway") && !pool.has("IPRange")) continue;
    NetworkSubnet& subnet = spec.addressing.subnets.emplace_back(
        NetworkSubnet{pool.text("Subnet"), pool.text("Gateway"), pool.text("IPRange")});
    for (const auto& [name, address] : pool.map("AuxiliaryAddresses")) subnet.reserved.push_back(address);
    if (pool.has("AuxiliaryAddresses")) shown.put(subnet.subnet, pool.raw("AuxiliaryAddresses"));
  }
  if (!shown.is_null()) spec.annotations["docker.auxiliary"] = shown.text();
  return {};
}

Result<NetworkSpec> read_network_fields(const Fields& fields) {
  const std::string name = fields.text("Name");
  const std::string driver = fields.text("Driver");
  if (trim(name).empty() || printable(name) != name)
    return invalid("a network needs a Name, with no control character");
  if (contains(Strings{"bridge", "host", "none", "default"}, name))
    return forbid("operation is not permitted on the predefined network ", name);
  if (driver == "host" || driver == "null") return forbid("there can be only one network with the driver ", driver);
  if (!driver.empty() && driver != "bridge")
    return fail(Status::not_found, "there is no network driver ", quote(driver), "; berth has only bridge");
  BERTH_TRY(refuse_settings(fields, "Ingress ConfigOnly ConfigFrom"));
  if (fields.has("Scope") && fields.text("Scope") != "local") return invalid("the only Scope that berth has is local");
  if (!fields.raw("EnableIPv4").is_null() && !fields.flag("EnableIPv4"))
    return invalid("every network of berth's has IPv4");
  NetworkSpec spec{
      {.name = name, .labels = fields.map("Labels")}, fields.flag("Internal"), {.ipv6 = fields.flag("EnableIPv6")}};
  if (!is_plain_name(name)) {
    spec.annotations[name_annotation] = name;
    spec.name = "network-" + digest_of(name).substr(std::string_view("sha256:").size(), 16);
  }
  if (fields.flag("Attachable")) spec.annotations["docker.attachable"] = "true";
  BERTH_TRY(read_network_options(fields.map("Options"), spec));
  BERTH_TRY(read_pools(fields.object("IPAM"), spec));
  return spec;
}

}  // namespace

Result<NetworkSpec> read_network_request(const Json& body) {
  const Fields fields(body);
  auto spec = read_network_fields(fields);
  BERTH_TRY(fields.check());
  return spec;
}

}  // namespace berth::api::docker
