// SPDX-License-Identifier: Apache-2.0
#include "core/model/protocol/relay.hpp"

#include <boost/crc.hpp>

namespace berth::relay {
namespace {

uint32_t checksum(std::string_view bytes) {
  boost::crc_32_type crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return crc.checksum();
}

}  // namespace

Address entrance_for(std::string_view host_ip) {
  return entrances.base.plus(1 + checksum(host_ip) % (entrances.size() - 1));
}

Address source_for(Address client) {
  if (client.is_loopback()) return {INADDR_LOOPBACK};
  constexpr int host_bits = 4;
  const std::string bytes = client.bytes();
  const uint32_t site = checksum(bytes.substr(0, 8));
  const uint32_t host = (checksum(bytes.substr(8, 7)) + client.value) % (1 << host_bits);
  return sources.base.plus((site << host_bits | host) % sources.size());
}

}  // namespace berth::relay
