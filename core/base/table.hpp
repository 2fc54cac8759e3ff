// SPDX-License-Identifier: Apache-2.0
// Listings for people.
#pragma once

#include <functional>

#include "support/json.hpp"

namespace berth {

struct Column {
  std::string heading;
  std::function<std::string(const Json& row)> cell;
};

/// Shows one member of each row. It works on JSON, so a value that this version does not know still shows.
Column column(std::string heading, std::string key);

std::string format_table(const Json& rows, const std::vector<Column>& columns);
std::string format_backends(const Json& backends);

}  // namespace berth
