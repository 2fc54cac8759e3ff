// SPDX-License-Identifier: Apache-2.0
#include "trial.hpp"

#include "support/process.hpp"
#include "support/text.hpp"

namespace berth::bubblewrap {
namespace {

// Earlier ones follow an image's links out of its root while they make mount points.
constexpr std::pair oldest_version{0, 12};

}  // namespace

ProbeReply try_bwrap(const std::string& bwrap, const Deadline& deadline) {
  const char* install = "install bubblewrap 0.12 or later, or set compute.backends.bubblewrap.bwrap to its path";
  const auto banner = output_of({bwrap, "--version"}, deadline);
  if (!banner) return {.reason = banner.error().message, .remedy = install};
  const Strings numbers = split(cut(*banner, ' ').second.value_or(""), '.');
  const auto number = [&numbers](size_t place) { return parse_integer<int>(numbers[place]).value_or(0); };
  if (!banner->starts_with("bubblewrap ") || numbers.size() < 2 || std::pair{number(0), number(1)} < oldest_version) {
    return {.reason = cat(bwrap, " gives its version as ", quote(*banner)), .remedy = install};
  }

  if (::geteuid() != 0) return {.reason = "users and networks need root", .remedy = "run berthd as root"};
  const auto trial = output_of({bwrap, "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-net", "--ro-bind",
                                "/", "/", "--proc", "/proc", "--dev", "/dev", bwrap, "--version"},
                               deadline);
  if (!trial)
    return {.reason = trial.error().message,
            .remedy = "let berthd make namespaces and mounts: it needs CAP_SYS_ADMIN and CAP_NET_ADMIN"};
  return {.ready = true};
}

}  // namespace berth::bubblewrap
