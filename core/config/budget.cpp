// SPDX-License-Identifier: Apache-2.0
#include "core/config/budget.hpp"

#include "core/model/protocol/limits.hpp"
#include "core/model/syntax/units.hpp"

namespace berth::config {
namespace {

Error over_budget(const auto&... limit) {
  return invalid("the file is too large once its aliases, variables, ranges and other files are expanded: more than ",
                 limit...);
}

}  // namespace

Result<> Budget::spend(const Size& size) {
  // Some text is overridden, or is only there to be referred to.
  constexpr auto max_bytes = static_cast<int64_t>(2 * max_json_bytes);
  spent_ = spent_ + size;
  if (spent_.values > static_cast<int64_t>(max_json_values)) return over_budget(max_json_values, " values");
  return spent_.bytes > max_bytes ? over_budget(format_bytes(max_bytes), " of text") : Result<>();
}

Result<> Budget::read_yaml(size_t bytes) {
  constexpr size_t most = size_t{4} << 20;
  return (yaml_bytes_ += bytes) > most ? over_budget(format_bytes(most), " of YAML") : Result<>();
}

Result<> Budget::read_variables(size_t bytes) {
  constexpr size_t most = size_t{32} << 20;  // A thousand services can share a large file that is mostly comments.
  return (variable_bytes_ += bytes) > most ? over_budget(format_bytes(most), " of env files") : Result<>();
}

void add_warning(Strings& warnings, std::string warning) {
  constexpr size_t most = 10'000;
  if (warnings.size() < most) warnings.push_back(std::move(warning));
}

}  // namespace berth::config
