// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/result.hpp>

namespace berth {

struct LogTagValues {
  std::string id;
  std::string name;
  std::string image;
};

/// Fills in a tag such as "shop/{{.Name}}", as Docker's logging drivers do. An empty one gives the id.
Result<std::string> expand_log_tag(std::string_view tag, const LogTagValues& values);

}  // namespace berth
