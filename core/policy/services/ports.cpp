// SPDX-License-Identifier: Apache-2.0
#include "core/policy/services/ports.hpp"

#include "core/model/service.hpp"

namespace berth::policy {
namespace {

/// Below the range from which Linux gives outgoing connections their ports.
constexpr int first_chosen = 28'000;
constexpr int last_chosen = 32'767;

Result<Port> assign(const Port& asked, const std::vector<Port>& before, const PortBook& book) {
  const int first = asked.published != 0 ? asked.published : first_chosen;
  const int last = asked.published != 0 ? std::max(asked.published, asked.published_last) : last_chosen;
  Port port = asked;
  port.published_last = 0;
  for (const Port& old : before) {
    port.published = old.published;
    if (port == old && old.published >= first && old.published <= last && !clashes(port, book.taken)) return port;
  }
  for (int number = first; number <= last; ++number) {
    port.published = static_cast<uint16_t>(number);
    const bool released = clashes(port, book.released);
    if (!clashes(port, book.taken) && (released ? asked.published != 0 : book.is_free(port))) return port;
  }
  if (first != last) return fail(Status::conflict, "no port from ", first, " to ", last, " is free");
  return fail(Status::conflict, "port ", first, '/', name_of(port.protocol),
              clashes(port, book.taken) ? " is already published"
                                        : " is in use by a program on the node, or its address is not the node's");
}

}  // namespace

Result<std::vector<Port>> assign_ports(const std::vector<Port>& asked, const std::vector<Port>& before,
                                       PortBook& book) {
  std::vector<Port> assigned;
  for (const Port& port : asked) book.taken.push_back(assigned.emplace_back(BERTH_TRY(assign(port, before, book))));
  return assigned;
}

}  // namespace berth::policy
