// SPDX-License-Identifier: Apache-2.0
#include "hosts/relay/datagram_flows.hpp"

#include "core/model/protocol/relay.hpp"

namespace berth::relay {
namespace {

/// As long as the kernel remembers a flow.
constexpr std::chrono::seconds time_to_idle{120};
/// A source is easily forged, so a flood must not use up the descriptors that connections need.
constexpr size_t max_flows = 8192;
constexpr int datagrams_per_turn = 16;
using Buffer = std::array<char, 64 << 10>;

}  // namespace

void DatagramFlows::receive(int listener, const Endpoint& entrance) {
  Buffer buffer;
  for (int taken = 0; taken < datagrams_per_turn; ++taken) {
    SocketAddress from;
    iovec content{buffer.data(), buffer.size()};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(in6_pktinfo))> control{};
    msghdr message{.msg_name = from.get(),
                   .msg_namelen = from.size,
                   .msg_iov = &content,
                   .msg_iovlen = 1,
                   .msg_control = control.data(),
                   .msg_controllen = control.size()};
    const ssize_t size = ::recvmsg(listener, &message, 0);
    if (size < 0) return;
    const Endpoint client = Endpoint::of(from).value_or(Endpoint{});
    if (!client.address.ipv6) continue;  // No replica serves the port.
    const Address own = Address::of_bytes({control.data() + CMSG_LEN(0), sizeof(in6_addr)});
    send({listener, client, own}, entrance, {buffer.data(), static_cast<size_t>(size)});
  }
}

void DatagramFlows::send(const Key& key, const Endpoint& entrance, std::string_view data) {
  auto flow = flows_.find(key);
  if (flow == flows_.end()) {
    if (flows_.size() >= max_flows)
      end(std::ranges::min_element(flows_, {}, [](const auto& entry) { return entry.second.idle.at; }));
    auto socket = entrance.connect(SOCK_DGRAM, source_for(key.client.address));
    if (!socket) return;
    flow = flows_.emplace(key, Flow{socket.take()}).first;
    poller_.watch(flow->second.socket.get(), EPOLLIN, [flow] { reply(flow); });
  }
  flow->second.idle = Deadline::in(time_to_idle);
  ::send(flow->second.socket.get(), data.data(), data.size(), 0);
}

void DatagramFlows::reply(Flows::iterator flow) {
  Buffer buffer;
  const Key& key = flow->first;
  for (int taken = 0; taken < datagrams_per_turn; ++taken) {
    const ssize_t size = ::recv(flow->second.socket.get(), buffer.data(), buffer.size(), 0);
    if (size < 0) return;
    flow->second.idle = Deadline::in(time_to_idle);
    (void)send_datagram(key.listener, {buffer.data(), static_cast<size_t>(size)}, key.own, key.client);
  }
}

DatagramFlows::Flows::iterator DatagramFlows::end(Flows::iterator flow) {
  poller_.watch(flow->second.socket.get(), 0);
  return flows_.erase(flow);
}

void DatagramFlows::end_all_of(int listener) {
  for (auto flow = flows_.lower_bound({listener}); flow != flows_.end() && flow->first.listener == listener;)
    flow = end(flow);
}

void DatagramFlows::end_idle() {
  for (auto flow = flows_.begin(); flow != flows_.end();)
    flow = flow->second.idle.passed() ? end(flow) : std::next(flow);
}

}  // namespace berth::relay
