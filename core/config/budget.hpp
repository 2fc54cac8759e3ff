// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/start.hpp>

namespace berth::config {

/// What reading one file, with all the files that it leads to, may cost. Aliases, variables, ranges, includes and
/// env files each multiply a small input, and multiply each other, so they share one budget. Its limits are at least
/// what the API takes, and keep a refusal within 2 s and 100 MiB. Errors name the limit, and no place.
class Budget {
 public:
  struct Size {
    int64_t values = 0;
    int64_t bytes = 0;

    Size operator+(const Size& other) const { return {values + other.values, bytes + other.bytes}; }
    Size operator-(const Size& other) const { return {values - other.values, bytes - other.bytes}; }
  };

  /// For what is kept in memory. A negative size gives some back.
  Result<> spend(const Size& size);
  /// Whether that much more could be spent.
  [[nodiscard]] Result<> has_room_for(const Size& size) const { return Budget(*this).spend(size); }
  [[nodiscard]] const Size& spent() const { return spent_; }
  /// These two are for the time that a text takes, each time that it is read.
  Result<> read_yaml(size_t bytes);
  Result<> read_variables(size_t bytes);

 private:
  Size spent_;
  size_t yaml_bytes_ = 0;
  size_t variable_bytes_ = 0;
};

/// Drops it if there are more already than anyone would read.
void add_warning(Strings& warnings, std::string warning);

}  // namespace berth::config
