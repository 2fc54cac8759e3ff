// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/start.hpp>
#include <functional>

namespace berth::api::docker {

/// Whether the regular expression matches anywhere in the text. One that is malformed, or would be slow, does not.
bool matches_pattern(std::string pattern, const std::string& text);

/// The `filters` of a request. A thing passes if, for each name, it fits one of the values.
class Filters {
 public:
  /// JSON that gives each name a list of values, or an object whose keys are those. A name must be among `known`.
  static Result<Filters> parse(std::string_view text, const Strings& known);

  [[nodiscard]] const Strings& values(const std::string& name) const;
  [[nodiscard]] bool has(const std::string& name) const { return !values(name).empty(); }
  [[nodiscard]] bool passes(const std::string& name, const std::function<bool(const std::string&)>& fits) const;
  [[nodiscard]] bool passes_exactly(const std::string& name, std::string_view actual) const;
  /// The values are regular expressions, which may match anywhere in `actual`.
  [[nodiscard]] bool passes_pattern(const std::string& name, const std::string& actual) const;
  /// It must have every KEY or KEY=VALUE of `label`, and not all those of `label!`.
  [[nodiscard]] bool passes_labels(const StringMap& labels) const;
  /// Of a filter such as `dangling`.
  [[nodiscard]] Result<std::optional<bool>> flag(const std::string& name) const;
  /// Of a filter such as `until`, in nanoseconds since the Unix epoch.
  [[nodiscard]] Result<std::optional<int64_t>> time_ns(const std::string& name) const;

 private:
  std::map<std::string, Strings> values_;
};

}  // namespace berth::api::docker
