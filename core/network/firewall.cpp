#include "core/network/firewall.hpp"

#include <nftables/libnftables.h>

#include <memory>

#include "support/text.hpp"

namespace berth {
namespace {

// Adding the table first lets the deletion succeed when there is none.
constexpr std::string_view no_table = "table inet berth\ndelete table inet berth\n";

constexpr std::string_view rules = R"(
table inet berth {
  chain spoofing {
    type filter hook prerouting priority raw;
    iifname != $links accept
    meta nfproto != ipv4 drop
    ip daddr 127.0.0.0/8 drop
    fib saddr . iif oif missing drop
  }
  chain to_node {
    type filter hook input priority filter - 1;
    iifname != $links accept
    ct state established,related accept
    ip daddr $gateway icmp type echo-request accept
    reject with icmpx admin-prohibited
  }
  chain through_node {
    type filter hook forward priority filter - 1;
    iifname != $links oifname != $links accept
    ct state established,related accept
    ct state invalid drop
    oifname $links reject with icmpx admin-prohibited
    ip daddr 169.254.0.0/16 reject with icmpx admin-prohibited
  }
  chain outbound {
    type nat hook postrouting priority srcnat;
    ip saddr $subnet ip daddr != $subnet masquerade
  }
}
)";

Result<> run(const std::string& commands) {
  const std::unique_ptr<nft_ctx, decltype(&::nft_ctx_free)> context(::nft_ctx_new(NFT_CTX_DEFAULT), ::nft_ctx_free);
  if (!context) return cannot("open nftables");
  ::nft_ctx_buffer_output(context.get());
  ::nft_ctx_buffer_error(context.get());
  if (::nft_run_cmd_from_buffer(context.get(), commands.c_str()) == 0) return {};
  return fail(Status::failed,
              "cannot change the firewall: ", cut(::nft_ctx_get_error_buffer(context.get()), '\n').first);
}

}  // namespace

Result<> install_firewall(const Subnet& subnet) {
  return run(cat("define links = \"", instance_link_prefix, "*\"\ndefine subnet = ", subnet.text(),
                 "\ndefine gateway = ", subnet.gateway().text(), '\n', no_table, rules));
}

Result<> remove_firewall() { return run(std::string(no_table)); }

}  // namespace berth
