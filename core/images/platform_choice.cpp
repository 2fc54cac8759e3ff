// SPDX-License-Identifier: Apache-2.0
#include "core/images/platform_choice.hpp"

namespace berth::images {

std::optional<size_t> PlatformChoice::rank(const std::string& platform) const {
  if (!admits_platform(asked, platform)) return std::nullopt;
  const auto found =
      std::ranges::find_if(runnable, [&platform](const std::string& it) { return admits_platform(it, platform); });
  if (found == runnable.end() && asked.empty()) return std::nullopt;
  return found - runnable.begin();
}

std::optional<size_t> PlatformChoice::best_of(const Strings& platforms) const {
  std::optional<size_t> best;
  size_t best_rank = SIZE_MAX;
  for (size_t index = 0; index < platforms.size(); ++index) {
    const size_t place = rank(platforms[index]).value_or(SIZE_MAX);
    if (place < best_rank) std::tie(best, best_rank) = std::pair(index, place);
  }
  return best;
}

}  // namespace berth::images
