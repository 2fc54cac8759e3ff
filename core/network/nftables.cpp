// SPDX-License-Identifier: Apache-2.0
#include "core/network/nftables.hpp"

#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include "core/network/netlink_request.hpp"
#include "internal/system_programs.hpp"
#include "support/files.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace berth::network {
namespace {

constexpr std::chrono::seconds time_to_run{60};

Result<std::string> text_of(const Fd& file) { return read_file(cat("/proc/self/fd/", file.get()), size_t{256} << 20); }

/// A number that each transaction raises by one, whoever makes it.
uint32_t generation() {
  auto netfilter = Netlink::open(NETLINK_NETFILTER);
  NetlinkRequest request(NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_GETGEN, 0, nfgenmsg{AF_UNSPEC, NFNETLINK_V0, 0});
  uint32_t number = 0;
  const auto take = [&number](NetlinkAttributes reply) {
    reply.take_head<nfgenmsg>();
    number = ntohl(reply.value<uint32_t>(NFTA_GEN_ID));
  };
  if (netfilter) (void)netfilter->send(request, "read the firewall's generation", take);
  return number;
}

}  // namespace

Result<std::string> run_firewall_program(Strings argv, std::string_view input) {
  const std::string name = argv.front();
  const auto program = find_system_program(name);
  if (!program)
    return fail(Status::unavailable, "cannot change the firewall: there is no ", name,
                name == "nft" ? "; install nftables" : "");
  const Fd given = BERTH_TRY(memory_file(input));
  const Fd output = BERTH_TRY(memory_file({}));
  const Fd errors = BERTH_TRY(memory_file({}));
  argv.front() = *program;
  Child child = BERTH_TRY(Child::spawn(argv, {given.get(), output.get(), errors.get()}, false));
  const int status = BERTH_TRY(child.wait(Deadline::in(time_to_run)).within(name));
  if (status == 0) return text_of(output);
  const std::string said = join(words(text_of(errors).value_or("")), " ");
  return fail(Status::failed,
              "cannot change the firewall: ", said.empty() ? cat(name, ' ', describe_wait_status(status)) : said);
}

Result<std::string> run_nftables(std::string_view script, const Strings& flags) {
  Strings argv{"nft", "--file", "/proc/self/fd/0"};
  argv.insert(argv.end(), flags.begin(), flags.end());
  return run_firewall_program(std::move(argv), cat(script, '\n'));
}

Result<> Nftables::listen() {
  Netlink events = BERTH_TRY(Netlink::open(NETLINK_NETFILTER));
  BERTH_TRY(events.subscribe(NFNLGRP_NFTABLES));
  events_ = std::move(events);
  return {};
}

Result<> Nftables::commit(std::string_view script) {
  const uint32_t before = generation();
  read_news();
  BERTH_TRY(run_nftables(script));
  hear(before);
  return {};
}

// The kernel has queued all the news of a transaction by the time that nft ends.
void Nftables::hear(std::optional<uint32_t> before_own) {
  if (!events_) return;
  std::set<uint16_t> transactions;  // That touched a table of berth's.
  std::set<std::string> touched;
  const bool whole = events_->read_waiting([&](const nlmsghdr& message) {
    if (NFNL_MSG_TYPE(message.nlmsg_type) == NFT_MSG_NEWGEN) return;
    NetlinkAttributes news = payload_of(message);
    const uint16_t transaction = news.take_head<nfgenmsg>().res_id;
    // Every kind of object has its table's name as this attribute.
    const std::string_view table = cut(news[NFTA_TABLE_NAME].bytes(), '\0').first;
    if (!is_own_table(table)) return void(foreign_change_ = true);
    transactions.insert(transaction);
    touched.emplace(table);
  });
  if (transactions.size() > (before_own ? 1 : 0)) tampered_.merge(touched);
  if (whole || (before_own && generation() == *before_own + 1)) return;
  tampered_ = {"berth", "berth_egress"};
  foreign_change_ = true;
}

bool Nftables::take_tampering(const std::string& table) {
  read_news();
  return tampered_.erase(table) > 0;
}

bool Nftables::take_foreign_change() {
  read_news();
  return std::exchange(foreign_change_, false);
}

}  // namespace berth::network
