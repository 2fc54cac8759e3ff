// SPDX-License-Identifier: Apache-2.0
#include "core/policy/services/ports.hpp"

namespace berth::policy {
namespace {

/// Below the range from which Linux gives outgoing connections their ports.
constexpr int first_chosen = 28'000;
constexpr int last_chosen = 32'767;

Result<ServicePort> assign(const ServicePort& asked, const ServicePorts& before, const PortBook& book) {
  const int first = asked.published != 0 ? asked.published : first_chosen;
  const int last = asked.published != 0 ? std::max(asked.published, asked.published_last) : last_chosen;
  ServicePort port = asked;
  port.published_last = 0;
  if (asked.is_fixed()) {
    if (clashes(port, book.taken)) return fail(Status::conflict, "port ", port.name(), " is already published");
    BERTH_TRY(book.check_free(port));
    return port;
  }
  for (const ServicePort& old : before) {
    port.published = old.published;
    if (port == old && old.published >= first && old.published <= last && !clashes(port, book.taken)) return port;
  }
  for (int number = first; number <= last; ++number) {
    port.published = static_cast<uint16_t>(number);
    if (!clashes(port, book.taken) && (asked.published != 0 || !clashes(port, book.released)) && book.check_free(port))
      return port;
  }
  return fail(Status::conflict, "no port from ", first, " to ", last, " is free");
}

}  // namespace

Result<ServicePorts> assign_ports(const ServicePorts& asked, const ServicePorts& before, PortBook& book) {
  ServicePorts assigned;
  for (const ServicePort& port : asked)
    book.taken.push_back(assigned.emplace_back(BERTH_TRY(assign(port, before, book))));
  return assigned;
}

}  // namespace berth::policy
