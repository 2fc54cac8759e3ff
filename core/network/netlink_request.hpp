// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <libmnl/libmnl.h>

#include <vector>

#include "core/network/netlink.hpp"

namespace berth::network {

/// The attributes of a reply, or those nested in one of them. One that is missing reads as empty, or as zero.
class NetlinkAttributes {
 public:
  explicit NetlinkAttributes(std::string_view bytes) : bytes_(bytes) {}

  [[nodiscard]] std::string_view bytes() const { return bytes_; }
  [[nodiscard]] NetlinkAttributes operator[](uint16_t type) const {
    for (const auto* it = reinterpret_cast<const nlattr*>(bytes_.data());
         ::mnl_attr_ok(it, static_cast<int>(bytes_.end() - reinterpret_cast<const char*>(it)));
         it = ::mnl_attr_next(it)) {
      if (::mnl_attr_get_type(it) == type)
        return NetlinkAttributes(
            {static_cast<const char*>(::mnl_attr_get_payload(it)), ::mnl_attr_get_payload_len(it)});
    }
    return NetlinkAttributes({});
  }
  /// Takes the fixed part that comes before a message's attributes off them.
  template <class T>
  T take_head() {
    T head{};
    bytes_.remove_prefix(bytes_.copy(reinterpret_cast<char*>(&head), sizeof head));
    return head;
  }
  /// As it lies in memory.
  template <class T>
  [[nodiscard]] T value(uint16_t type) const {
    T found{};
    (*this)[type].bytes_.copy(reinterpret_cast<char*>(&found), sizeof found);
    return found;
  }

 private:
  std::string_view bytes_;
};

inline NetlinkAttributes payload_of(const nlmsghdr& message) {
  return NetlinkAttributes(
      {static_cast<char*>(::mnl_nlmsg_get_payload(&message)), ::mnl_nlmsg_get_payload_len(&message)});
}

/// One message, which asks to be acknowledged.
class NetlinkRequest {
 public:
  NetlinkRequest(uint16_t type, uint16_t flags, const auto& head) {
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
  void put(uint16_t type, Address address) { put_bytes(type, address.bytes()); }
  void put(uint16_t type, const std::string& text) { ::mnl_attr_put_strz(header_, type, text.c_str()); }
  void put_bytes(uint16_t type, std::string_view bytes) { ::mnl_attr_put(header_, type, bytes.size(), bytes.data()); }
  /// As it lies in memory.
  void put_value(uint16_t type, const auto& value) { ::mnl_attr_put(header_, type, sizeof value, &value); }
  /// What `fill` puts goes inside attributes of these types, the outermost first.
  void nest(std::initializer_list<uint16_t> types, const auto& fill) {
    std::vector<nlattr*> starts;
    for (const uint16_t type : types) starts.push_back(::mnl_attr_nest_start(header_, type));
    fill();
    for (nlattr* start : starts) ::mnl_attr_nest_end(header_, start);
  }
  nlmsghdr& header() { return *header_; }

 private:
  alignas(nlmsghdr) std::array<char, 512> buffer_{};
  nlmsghdr* header_ = ::mnl_nlmsg_put_header(&buffer_);
};

}  // namespace berth::network
