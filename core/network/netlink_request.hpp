#pragma once

#include <libmnl/libmnl.h>

#include "core/network/netlink.hpp"

namespace berth {

/// One message, which asks to be acknowledged.
class NetlinkRequest {
 public:
  template <class Head>
  NetlinkRequest(uint16_t type, uint16_t flags, const Head& head) {
    header_->nlmsg_type = type;
    header_->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
    put_head(head);
  }
  NetlinkRequest(const NetlinkRequest&) = delete;
  NetlinkRequest& operator=(const NetlinkRequest&) = delete;

  void put_head(const auto& head) {
    std::memcpy(::mnl_nlmsg_put_extra_header(header_, sizeof head), &head, sizeof head);
  }
  void put(uint16_t type, uint32_t number) { ::mnl_attr_put_u32(header_, type, number); }
  void put(uint16_t type, Address address) { put(type, htonl(address.value)); }
  void put(uint16_t type, const std::string& text) { ::mnl_attr_put_strz(header_, type, text.c_str()); }
  void put(uint16_t type, const Mac& mac) { ::mnl_attr_put(header_, type, mac.size(), mac.data()); }
  void put_bytes(uint16_t type, const void* data, size_t size) { ::mnl_attr_put(header_, type, size, data); }
  void nest(uint16_t type, const auto& fill) {
    nlattr* start = ::mnl_attr_nest_start(header_, type);
    fill();
    ::mnl_attr_nest_end(header_, start);
  }
  nlmsghdr& header() { return *header_; }

 private:
  alignas(nlmsghdr) std::array<char, 512> buffer_{};
  nlmsghdr* header_ = ::mnl_nlmsg_put_header(&buffer_);
};

}  // namespace berth
