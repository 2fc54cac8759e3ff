// SPDX-License-Identifier: Apache-2.0
// The kernel's firewall, through the program nft. Its library is GPL-2.0-only, so it must stay out of our processes.
#pragma once

#include <berth/start.hpp>
#include <set>

#include "core/network/netlink.hpp"

namespace berth::network {

/// Runs one of the machine's firewall programs, which is found by its name. Returns what it printed.
Result<std::string> run_firewall_program(Strings argv, std::string_view input = {});

/// The script is one transaction.
Result<std::string> run_nftables(std::string_view script, const Strings& flags = {});

/// Whether a table of that name is berth's.
inline bool is_own_table(std::string_view name) { return name == "berth" || name == "berth_egress"; }

/// Makes berth's changes, and hears of everyone else's. So no table has to be read back to see that it is whole.
class Nftables {
 public:
  Result<> listen();
  /// It is readable when there is news.
  [[nodiscard]] int fd() const { return events_ ? events_->fd() : -1; }
  Result<> commit(std::string_view script);

  /// Whether another program has changed that table of berth's since this was last asked.
  bool take_tampering(const std::string& table);
  /// Likewise for any table that is not berth's.
  bool take_foreign_change();
  /// Leaves nothing on the socket. Returns whether there is anything to take.
  bool read_news() {
    hear(std::nullopt);
    return foreign_change_ || !tampered_.empty();
  }

 private:
  /// `before_own` is the generation before a transaction of ours that has just been made.
  void hear(std::optional<uint32_t> before_own);

  std::optional<Netlink> events_;
  std::set<std::string> tampered_;
  bool foreign_change_ = false;
};

}  // namespace berth::network
