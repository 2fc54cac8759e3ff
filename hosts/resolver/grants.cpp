#include "hosts/resolver/grants.hpp"

namespace berth {

Result<> Grants::open() {
  const int on = 1;
  socket_.reset(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  // Transparent, to send from addresses that are not the node's. With a TTL of one, none that escapes goes far.
  if (!socket_ || ::setsockopt(socket_.get(), IPPROTO_IP, IP_TRANSPARENT, &on, sizeof on) != 0 ||
      ::setsockopt(socket_.get(), IPPROTO_IP, IP_TTL, &on, sizeof on) != 0 ||
      ::setsockopt(socket_.get(), SOL_SOCKET, SO_MARK, &grant_mark, sizeof grant_mark) != 0) {
    return cannot("open a socket for egress grants");
  }
  return {};
}

void Grants::grant(Address instance, Address destination) const {
  constexpr uint16_t discard_port = 9;
  sockaddr_in to = Endpoint{destination, discard_port}.socket_address();
  struct {
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(in_pktinfo))> bytes{};
  } control;
  const cmsghdr head{CMSG_LEN(sizeof(in_pktinfo)), IPPROTO_IP, IP_PKTINFO};
  const in_pktinfo from{.ipi_spec_dst = {htonl(instance.value)}};
  std::memcpy(control.bytes.data(), &head, sizeof head);
  std::memcpy(control.bytes.data() + CMSG_LEN(0), &from, sizeof from);
  const msghdr message{
      .msg_name = &to, .msg_namelen = sizeof to, .msg_control = &control, .msg_controllen = sizeof control};
  ::sendmsg(socket_.get(), &message, 0);
}

}  // namespace berth
