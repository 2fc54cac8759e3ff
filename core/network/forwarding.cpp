// SPDX-License-Identifier: Apache-2.0
#include "core/network/forwarding.hpp"

#include <net/if.h>

#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::network {
namespace {

constexpr int off = 0;
constexpr int for_others = 1;
constexpr int for_berth = 2;

std::string folder_of(bool ipv6) { return cat("/proc/sys/net/ipv", ipv6 ? 6 : 4, "/conf"); }

int setting(bool ipv6, std::string_view link, std::string_view name) {
  return parse_integer<int>(trim(read_file(cat(folder_of(ipv6), '/', link, '/', name)).value_or(""))).value_or(0);
}

Result<> set(bool ipv6, std::string_view link, std::string_view name, int value) {
  return write_setting(cat(folder_of(ipv6), '/', link, '/', name), cat(value));
}

/// With "default", which new links copy.
Strings foreign_links(bool ipv6) {
  Strings links = list_folder(folder_of(ipv6)).value_or({});
  std::erase_if(links, [](const std::string& link) { return link == "all" || is_own_link(link); });
  return links;
}

/// The switch for all sets that of each link too, so those that others had set are put back.
Result<> set_all(bool ipv6, int value) {
  Strings theirs = foreign_links(ipv6);
  std::erase_if(theirs, [ipv6](const std::string& link) { return setting(ipv6, link, "forwarding") != for_others; });
  BERTH_TRY(set(ipv6, "all", "forwarding", value));
  for (const std::string& link : theirs) (void)set(ipv6, link, "forwarding", for_others);
  return {};
}

}  // namespace

std::optional<ForwardingGuard> forwarding_guard(bool ipv6, bool wanted) {
  const int now = setting(ipv6, "all", "forwarding");
  if (now != for_berth && (now != off || !wanted)) return std::nullopt;
  ForwardingGuard guard;
  for (const std::string& link : foreign_links(ipv6)) {
    const int index = link == "default" ? 0 : static_cast<int>(::if_nametoindex(link.c_str()));
    if (index == 0) continue;
    guard.links.insert(index);
    // In IPv6 a link's own switch does not make it forward.
    if (!ipv6 && setting(ipv6, link, "forwarding") == for_others) guard.forwarding_links.insert(index);
  }
  return guard;
}

Result<> turn_forwarding_on(bool ipv6) {
  if (setting(ipv6, "all", "forwarding") != off) return {};
  // A router ignores advertisements unless this is 2, and would lose the default route that it has from them.
  for (const std::string& link : ipv6 ? foreign_links(ipv6) : Strings{}) {
    if (setting(ipv6, link, "accept_ra") == 1 && setting(ipv6, link, "forwarding") == off)
      BERTH_TRY(set(ipv6, link, "accept_ra", 2));
  }
  return set_all(ipv6, for_berth);
}

void turn_forwarding_off() {
  for (const bool ipv6 : {false, true})
    if (setting(ipv6, "all", "forwarding") == for_berth) (void)set_all(ipv6, off);
}

Result<> allow_readmission() {
  constexpr int strict = 1;
  constexpr int loose = 2;
  const bool is_strict = std::max(setting(false, "all", "rp_filter"), setting(false, "lo", "rp_filter")) == strict;
  return is_strict ? set(false, "lo", "rp_filter", loose) : Result<>();
}

}  // namespace berth::network
