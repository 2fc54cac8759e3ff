// SPDX-License-Identifier: Apache-2.0
#include "core/model/syntax/platform.hpp"

#include "internal/platform.hpp"
#include "support/text.hpp"

namespace berth {

std::string normalise_platform(std::string_view text) {
  static const StringMap architectures{{"x86_64", "amd64"}, {"x86-64", "amd64"}, {"aarch64", "arm64"}, {"i386", "386"},
                                       {"armhf", "arm/v7"}, {"armel", "arm/v6"}, {"wasm32", "wasm"}};
  Strings parts = split(lower(text), '/');
  if (parts.size() == 1 && parts[0].starts_with("wasi")) parts.emplace_back("wasm");
  if (parts.size() == 1 && parts[0] != "linux" && parts[0] != "windows" && parts[0] != no_platform)
    parts.insert(parts.begin(), parts[0].starts_with("wasm") ? "wasi" : "linux");
  if (parts.size() > 1 && parts[0] == "wasi") parts[0] = "wasip1";
  if (parts.size() > 1 && architectures.contains(parts[1])) parts[1] = architectures.at(parts[1]);
  return join(parts, "/");
}

Result<> check_platform(std::string_view text) {
  const Strings parts = split(lower(text), '/');
  const auto is_word = [](const std::string& part) {
    return !part.empty() && consists_of(part, "abcdefghijklmnopqrstuvwxyz0123456789._-");
  };
  if (parts.size() <= 3 && !text.ends_with('/') && text != no_platform && std::ranges::all_of(parts, is_word))
    return {};
  return invalid(quote(text), " is not a platform like linux/arm64 or wasip1/wasm");
}

bool admits_platform(std::string_view wanted, std::string_view platform) {
  if (wanted == platform || wanted.empty() || platform.empty()) return true;
  const Strings ours = split(normalise_platform(wanted), '/');
  const Strings theirs = split(normalise_platform(platform), '/');
  const auto shared = static_cast<ptrdiff_t>(std::min({ours.size(), theirs.size(), size_t{2}}));
  return std::equal(ours.begin(), ours.begin() + shared, theirs.begin());
}

std::string node_platform() {
  static const std::string own = "linux/" + architecture_of(machine_name());
  return own;
}

}  // namespace berth
