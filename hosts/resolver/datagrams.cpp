#include "hosts/resolver/datagrams.hpp"

#include <algorithm>

namespace berth {
namespace {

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

void Datagrams::send_replies(int socket) {
  std::array<iovec, most> data;
  std::array<mmsghdr, most> headers;
  size_t count = 0;
  for (size_t i = 0; i < count_; ++i) {
    if (!replies_[i].empty())
      headers[count++] = header_for(sources_[i], data[i] = {replies_[i].data(), replies_[i].size()});
  }
  // One that cannot be sent, as to an instance that has just gone, is passed over.
  for (size_t sent = 0; sent < count;) sent += std::max(::sendmmsg(socket, &headers[sent], count - sent, 0), 1);
}

}  // namespace berth
