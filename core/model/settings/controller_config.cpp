#include "core/model/settings/controller_config.hpp"

#include "support/text.hpp"

namespace berth {

Result<std::string> parse_peer_address(std::string_view text) {
  const auto [host, port] = cut(text, ':');
  const auto number = port ? parse_integer<uint16_t>(*port) : default_cluster_port;
  if (!consists_of(lower(host), "abcdefghijklmnopqrstuvwxyz0123456789.-_") || number.value_or(0) == 0)
    return invalid(quote(text), " is not HOST or HOST:PORT");
  return cat(lower(host), ':', *number);
}

}  // namespace berth
