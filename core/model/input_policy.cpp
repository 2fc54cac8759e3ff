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

}  // namespace

Strings InputPolicy::advice_on(const ServicePorts& ports) const {
  Strings advice;
  for (const ServicePort& port : ports) {
    if (port.published == 0 || Address::parse(port.host_ip).value_or({}).is_loopback()) continue;
    const auto is_open = [this](ServicePort single) {
      single.host_ip.clear();
      return clashes(single, open);
    };
    if (std::ranges::all_of(one_by_one({port}), is_open)) continue;
    std::string line =
        printable(cat("no rule of the firewall allows port ", port.name(),
                      ", so other machines cannot reach it; to allow it, run: ", command_to_allow(*this, port)));
    if (advice.empty() || advice.back() != line) advice.push_back(std::move(line));
  }
  return advice;
}

}  // namespace berth
