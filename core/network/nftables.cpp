// SPDX-License-Identifier: Apache-2.0
#include "core/network/nftables.hpp"

#include <nftables/libnftables.h>

#include <thread>

#include "support/text.hpp"

namespace berth::network {
namespace {

Result<std::string> run_here(const Strings& scripts, bool show_handles) {
  const std::unique_ptr<nft_ctx, decltype(&::nft_ctx_free)> context(::nft_ctx_new(NFT_CTX_DEFAULT), ::nft_ctx_free);
  if (!context) return cannot("open nftables");
  ::nft_ctx_output_set_flags(context.get(), show_handles ? NFT_CTX_OUTPUT_HANDLE : 0);
  ::nft_ctx_buffer_output(context.get());
  ::nft_ctx_buffer_error(context.get());
  for (const std::string& script : scripts) {
    if (::nft_run_cmd_from_buffer(context.get(), script.c_str()) == 0) continue;
    return fail(Status::failed,
                "cannot change the firewall: ", join(words(::nft_ctx_get_error_buffer(context.get())), " "));
  }
  return ::nft_ctx_get_output_buffer(context.get());
}

}  // namespace

// libnftables waits with select(), and so aborts if its socket's number is 1024 or more, as on a node with a thousand
// instances. On a thread with an empty table of descriptors the number is small.
Result<std::string> run_nftables(const Strings& scripts, bool show_handles) {
  Result<std::string> output = Error{};
  std::thread([&] {
    const bool apart = ::close_range(STDERR_FILENO + 1, UINT_MAX, CLOSE_RANGE_UNSHARE) == 0;
    output = apart ? run_here(scripts, show_handles) : cannot("open nftables");
  }).join();
  return output;
}

}  // namespace berth::network
