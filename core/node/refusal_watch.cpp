// SPDX-License-Identifier: Apache-2.0
#include "core/node/refusal_watch.hpp"

#include "core/base/log.hpp"

namespace berth::node {

using namespace std::chrono_literals;

void RefusalWatch::start() {
  auto opened = network::open_refusal_log();
  if (!opened) return log::warning("refused connections to the node will not be shown: ", opened.error().message);
  listening_ = true;
  loop_.while_readable(Fd::duplicate(opened->fd()).value_or({}), [this, log = *opened] {
    for (const network::RefusedConnection& refusal : network::read_refusals(log)) note(refusal);
    return true;
  });
}

void RefusalWatch::note(const network::RefusedConnection& refusal) {
  constexpr auto remembered_for = 10min;
  // A published port needs no access. It was refused because no replica serves it.
  const auto is_its_port = [&refusal](const network::Forward& forward) {
    return (refusal.source.ipv6 ? forward.addresses6 : forward.addresses).empty() &&
           forward.find(refusal.port) != nullptr && (forward.ports.front().protocol == Protocol::udp) == refusal.udp;
  };
  if (std::ranges::any_of(firewall_.forwards, is_its_port)) return;
  const std::string address = refusal.source.text();
  const bool is_news = refused_.insert_or_assign(address, refusal.port).second;
  expiries_[address] = loop_.after(remembered_for, [this, address] {
    refused_.erase(address);
    expiries_.erase(address);
    changed_();
  });
  if (is_news) changed_();
}

}  // namespace berth::node
