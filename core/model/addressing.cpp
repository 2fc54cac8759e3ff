// SPDX-License-Identifier: Apache-2.0
#include "core/model/addressing.hpp"

#include "support/text.hpp"

namespace berth {

Result<Pool> Pool::of(const NetworkSubnet& given) {
  Pool pool{BERTH_TRY(parse_host_subnet(given.subnet).within("subnet"))};
  const auto member = [&pool](std::string_view key, const std::string& text) -> Result<Address> {
    const Address address = BERTH_TRY(Address::parse(text).within(key));
    if (pool.subnet.contains(address)) return address;
    return invalid(key, ' ', text, " is not in the subnet ", pool.subnet.text());
  };
  if (!given.gateway.empty()) pool.gateway = BERTH_TRY(member("gateway", given.gateway));
  if (pool.gateway == pool.subnet.base) return invalid("gateway ", given.gateway, " is the subnet's own address");
  if (!given.ip_range.empty()) pool.range = BERTH_TRY(Subnet::parse(given.ip_range).within("ip_range"));
  if (!pool.subnet.contains(pool.range.base) || pool.range.prefix < pool.subnet.prefix)
    return invalid("ip_range ", given.ip_range, " is not in the subnet ", pool.subnet.text());
  for (const std::string& text : given.reserved) pool.reserved.push_back(BERTH_TRY(member("aux_addresses", text)));
  return pool;
}

bool Pool::allows(Address address) const {
  const bool is_broadcast = !address.ipv6 && address == subnet.last();
  return subnet.contains(address) && address != subnet.base && !is_broadcast && address != gateway &&
         !contains(reserved, address);
}

Result<> validate(const Addressing& addressing) {
  const int least = addressing.ipv6 ? least_ipv6_mtu : least_mtu;
  if (addressing.mtu != 0 && (addressing.mtu < least || addressing.mtu > greatest_mtu))
    return invalid("the MTU must be between ", least, " and ", greatest_mtu);
  std::vector<Subnet> seen;
  for (const NetworkSubnet& given : addressing.subnets) {
    const Subnet subnet = BERTH_TRY(Pool::of(given)).subnet;
    for (const Subnet& other : seen)
      if (other.overlaps(subnet)) return invalid("the subnets ", other.text(), " and ", subnet.text(), " overlap");
    seen.push_back(subnet);
  }
  return {};
}

std::vector<Pool> pools_of(const Addressing& addressing) {
  std::vector<Pool> pools;
  for (const NetworkSubnet& given : addressing.subnets) {
    if (auto pool = Pool::of(given); pool && (addressing.ipv6 || !pool->subnet.base.ipv6)) pools.push_back(pool.take());
  }
  return pools;
}

Mac usual_mac_of(Address address) {
  const auto byte = [address](int shift) { return static_cast<uint8_t>(address.value >> shift); };
  return {0x02, 0xBE, byte(24), byte(16), byte(8), byte(0)};
}

std::string format_mac_address(const Mac& mac) {
  Strings bytes;
  for (const uint8_t byte : mac) bytes.push_back(hex(cat(static_cast<char>(byte))));
  return join(bytes, ":");
}

Result<Mac> parse_mac_address(std::string_view text) {
  Mac mac{};
  const Strings parts = split(text, contains(text, '-') ? '-' : ':');
  for (size_t index = 0; index < mac.size(); ++index) {
    const auto byte = parts.size() == mac.size() ? parse_integer<uint8_t>(parts[index], 16) : std::nullopt;
    if (!byte) return invalid(quote(text), " is not a hardware address like 02:42:ac:11:00:02");
    mac[index] = *byte;
  }
  if (mac == Mac{}) return invalid("no link can have the hardware address ", text);
  if ((mac[0] & 1) != 0) return invalid(text, " is a group's address; make its first byte even");
  return mac;
}

}  // namespace berth
