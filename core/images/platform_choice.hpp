// SPDX-License-Identifier: Apache-2.0
// Which of an image's platforms to take.
#pragma once

#include "core/model/syntax/platform.hpp"

namespace berth::images {

/// The image is not for any platform that would do.
inline constexpr Cause other_platform{"other_platform"};

struct PlatformChoice {
  std::string asked;  ///< If the user named one, then only that will do.
  /// Otherwise any of these, best first. An empty one stands for all.
  Strings runnable{node_platform(), ""};

  /// Where a platform stands in the order. Nothing if it will not do.
  [[nodiscard]] std::optional<size_t> rank(const std::string& platform) const;
  /// The index of the one to take.
  [[nodiscard]] std::optional<size_t> best_of(const Strings& platforms) const;
};

}  // namespace berth::images
