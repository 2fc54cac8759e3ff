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

}  // namespace

Result<std::string> run_nftables(std::string_view script, bool show_handles) {
  const auto program = find_system_program("nft");
  if (!program) return fail(Status::unavailable, "cannot change the firewall: there is no nft; install nftables");
  const Fd input = BERTH_TRY(memory_file(cat(script, '\n')));
  const Fd output = BERTH_TRY(memory_file({}));
  const Fd errors = BERTH_TRY(memory_file({}));
  Strings argv{*program, "--file", "/proc/self/fd/0"};
  if (show_handles) argv.emplace_back("--handle");
  Child nft = BERTH_TRY(Child::spawn(argv, {input.get(), output.get(), errors.get()}, false));
  const int status = BERTH_TRY(nft.wait(Deadline::in(time_to_run)).within("nft"));
  if (status == 0) return text_of(output);
  const std::string said = join(words(text_of(errors).value_or("")), " ");
  return fail(Status::failed,
              "cannot change the firewall: ", said.empty() ? "nft " + describe_wait_status(status) : said);
}

std::optional<uint32_t> nftables_generation() {
  auto netfilter = Netlink::open(NETLINK_NETFILTER);
  NetlinkRequest request(NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_GETGEN, 0, nfgenmsg{AF_UNSPEC, NFNETLINK_V0, 0});
  std::optional<uint32_t> generation;
  const auto take = [&generation](const NetlinkAttributes& reply) {
    generation = ntohl(reply.value<uint32_t>(NFTA_GEN_ID));
  };
  if (netfilter) (void)netfilter->ask(request, sizeof(nfgenmsg), take, "read the firewall's generation");
  return generation;
}

}  // namespace berth::network
