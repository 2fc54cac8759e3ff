// SPDX-License-Identifier: Apache-2.0
#include "hosts/resolver/datagrams.hpp"

#include <netinet/udp.h>

#include <algorithm>
#include <cstring>
#include <span>

namespace berth {
namespace {

/// It fits every link.
constexpr size_t max_segment_bytes = 512;

/// Has the kernel cut a message into datagrams, after it has crossed the network stack as one.
struct SegmentSize {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(uint16_t))> control;

  void attach(msghdr& header, uint16_t size) {
    control = {};
    header.msg_control = control.data();
    header.msg_controllen = control.size();
    cmsghdr* option = CMSG_FIRSTHDR(&header);
    option->cmsg_len = CMSG_LEN(sizeof size);
    option->cmsg_level = SOL_UDP;
    option->cmsg_type = UDP_SEGMENT;
    std::memcpy(CMSG_DATA(option), &size, sizeof size);
  }
};

/// Older kernels refuse a train on a link that computes no checksums, such as a guest's tap.
void send_singly(int socket, const msghdr& train) {
  for (const iovec& reply : std::span(train.msg_iov, train.msg_iovlen))
    ::sendto(socket, reply.iov_base, reply.iov_len, 0, static_cast<const sockaddr*>(train.msg_name), train.msg_namelen);
}

mmsghdr header_for(sockaddr_in& peer, iovec& data) {
  return {{.msg_name = &peer, .msg_namelen = sizeof peer, .msg_iov = &data, .msg_iovlen = 1}, 0};
}

}  // namespace

size_t Datagrams::receive(int socket) {
  std::array<iovec, most> data;
  std::array<mmsghdr, most> headers;
  for (size_t i = 0; i < most; ++i)
    headers[i] = header_for(sources_[i], data[i] = {packets_[i].data(), packets_[i].size()});
  count_ = std::max(::recvmmsg(socket, headers.data(), most, MSG_DONTWAIT, nullptr), 0);
  for (size_t i = 0; i < count_; ++i) {
    lengths_[i] = headers[i].msg_len;
    replies_[i].clear();
  }
  return count_;
}

size_t Datagrams::train_from(size_t first) const {
  const size_t size = replies_[first].size();
  size_t end = first + 1;
  while (end < count_ && size <= max_segment_bytes && replies_[end - 1].size() == size && !replies_[end].empty() &&
         replies_[end].size() <= size && sources_[end].sin_addr.s_addr == sources_[first].sin_addr.s_addr &&
         sources_[end].sin_port == sources_[first].sin_port) {
    ++end;
  }
  return end - first;
}

void Datagrams::send_replies(int socket) {
  std::array<iovec, most> data;
  std::array<mmsghdr, most> headers;
  std::array<SegmentSize, most> segments;
  for (size_t i = 0; i < count_; ++i) data[i] = {replies_[i].data(), replies_[i].size()};
  size_t count = 0;
  for (size_t i = 0; i < count_; ++i) {
    if (replies_[i].empty()) continue;
    msghdr& header = (headers[count++] = header_for(sources_[i], data[i])).msg_hdr;
    header.msg_iovlen = train_from(i);
    if (header.msg_iovlen > 1) segments[i].attach(header, replies_[i].size());
    i += header.msg_iovlen - 1;
  }
  for (size_t sent = 0; sent < count;) {
    const int taken = ::sendmmsg(socket, &headers[sent], count - sent, 0);
    // One that cannot be sent, as to an instance that has just gone, is passed over.
    if (taken <= 0 && headers[sent].msg_hdr.msg_iovlen > 1) send_singly(socket, headers[sent].msg_hdr);
    sent += std::max(taken, 1);
  }
}

}  // namespace berth
