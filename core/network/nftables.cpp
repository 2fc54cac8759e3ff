#include "core/network/nftables.hpp"

#include <nftables/libnftables.h>

#include "support/text.hpp"

namespace berth {

Result<std::string> run_nftables(const Strings& scripts, bool show_handles) {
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

}  // namespace berth
