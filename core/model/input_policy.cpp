// SPDX-License-Identifier: Apache-2.0
#include "core/model/input_policy.hpp"

#include "support/text.hpp"

namespace berth {
namespace {

std::string command_to_allow(const InputPolicy& policy, const ServicePort& port) {
  const std::string_view protocol = name_of(port.protocol);
  const std::string dashed = port.numbers_from(port.published);
  const std::string with_colon = join(split(dashed, '-'), ":");
  if (policy.tool == "ufw") return cat("ufw allow ", with_colon, '/', protocol);
  if (policy.tool == "firewalld")
    return cat("firewall-cmd --add-port=", port.name(), " && firewall-cmd --permanent --add-port=", port.name());
  if (policy.tool == "nft") return cat("nft insert rule ", policy.chain, ' ', protocol, " dport ", dashed, " accept");
  return cat(policy.tool, " -I ", policy.chain, " -p ", protocol, " --dport ", with_colon, " -j ACCEPT");
}

bool closes(const InputPolicy& policy, const ServicePort& port) {
  const auto is_open = [&policy](ServicePort single) {
    single.host_ip.clear();
    return clashes(single, policy.open);
  };
  return ((policy.ipv4 && port.has_ipv4()) || (policy.ipv6 && port.has_ipv6())) &&
         !std::ranges::all_of(one_by_one({port}), is_open);
}

}  // namespace

Strings advice_on(const ServicePorts& ports, const InputPolicies& policies) {
  Strings advice;
  for (const ServicePort& port : ports) {
    if (port.published == 0 || Address::parse(port.host_ip).value_or({}).is_loopback()) continue;
    Strings commands;
    for (const InputPolicy& policy : policies) {
      if (std::string command = command_to_allow(policy, port); closes(policy, port) && !contains(commands, command))
        commands.push_back(std::move(command));
    }
    if (commands.empty()) continue;
    std::string line =
        printable(cat("no rule of the firewall allows port ", port.name(),
                      ", so other machines cannot reach it; to allow it, run: ", join(commands, " && ")));
    if (advice.empty() || advice.back() != line) advice.push_back(std::move(line));
  }
  return advice;
}

}  // namespace berth
