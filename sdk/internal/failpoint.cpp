// SPDX-License-Identifier: Apache-2.0
#include "internal/failpoint.hpp"

#include <cstdlib>

namespace berth {

bool failpoint([[maybe_unused]] std::string_view name) {
#if BERTH_FAILPOINTS
  static const char* const chosen = std::getenv("BERTH_FAILPOINT");
  return chosen != nullptr && name == chosen;
#else
  return false;
#endif
}

}  // namespace berth
