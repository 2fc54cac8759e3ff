// SPDX-License-Identifier: Apache-2.0
// The ports that a service publishes.
#pragma once

#include <berth/start.hpp>

#include "core/model/syntax/address.hpp"
#include "internal/fields.hpp"

namespace berth {

/// One port, or a range that is mapped port for port. A backend is given single Ports.
struct ServicePort {
  uint16_t target = 0;
  uint16_t published = 0;       ///< Zero is any free port.
  uint16_t published_last = 0;  ///< With it, any free port from `published` to this.
  std::string host_ip;          ///< Empty is every address, and "::" every IPv6 address.
  Protocol protocol = Protocol::tcp;
  uint16_t count = 0;      ///< Of a range.
  bool ipv4_only = false;  ///< With no `host_ip`.

  [[nodiscard]] int size() const { return std::max<int>(count, 1); }
  [[nodiscard]] bool covers(int number) const { return number >= published && number < published + size(); }
  [[nodiscard]] bool is_fixed() const { return published != 0 && published_last == 0; }
  [[nodiscard]] bool has_ipv4() const { return host_ip.find(':') == std::string::npos; }
  [[nodiscard]] bool has_ipv6() const { return host_ip.empty() ? !ipv4_only : !has_ipv4(); }
  [[nodiscard]] bool is_on_every_address() const { return host_ip.empty() || host_ip == "::" || host_ip == "0.0.0.0"; }
  /// Becomes a longer range, if `next` goes on from it.
  bool extend_by(const ServicePort& next);
  /// Such as 8080/tcp or 6000-6009/udp.
  [[nodiscard]] std::string name() const { return cat(numbers_from(published), '/', name_of(protocol)); }
  [[nodiscard]] std::string numbers_from(int first) const {
    return size() == 1 ? cat(first) : cat(first, '-', first + size() - 1);
  }

  bool operator==(const ServicePort&) const = default;
  void fields(auto& field) {
    field.required("target", target);
    BERTH_FIELDS(field.optional, published, published_last, host_ip);
    field.always("protocol", protocol);
    BERTH_FIELDS(field.optional, count, ipv4_only);
  }
};
using ServicePorts = std::vector<ServicePort>;

Result<> validate(const ServicePort& port);

/// Whether one of the others is published where this one would be.
bool clashes(const ServicePort& port, const ServicePorts& others);

/// With each range spelt out.
ServicePorts one_by_one(const ServicePorts& ports);
/// With each run of ports that follow one another as one range.
ServicePorts as_ranges(const ServicePorts& ports);
std::vector<Port> to_backend_ports(const ServicePorts& ports);
ServicePorts from_backend_ports(const std::vector<Port>& ports);

}  // namespace berth
