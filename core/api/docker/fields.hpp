// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/start.hpp>

#include "support/json.hpp"

namespace berth::api::docker {

/// Reads an object as Docker's engine does: names match in any case, the last of them counts, and what is absent or
/// null is zero. A value of the wrong type reads as zero too, and makes check() fail, here and in all that this led to.
class Fields {
 public:
  /// The JSON must outlive it.
  explicit Fields(const Json& json);

  [[nodiscard]] const Json& raw(std::string_view name) const;
  /// Whether it asks for anything: it is not null, false, zero or empty, and nor is all that it holds.
  [[nodiscard]] bool has(std::string_view name) const;
  [[nodiscard]] std::string text(std::string_view name) const;
  [[nodiscard]] bool flag(std::string_view name) const;
  [[nodiscard]] int64_t number(std::string_view name) const;
  /// One string reads as a list of one.
  [[nodiscard]] Strings list(std::string_view name) const;
  [[nodiscard]] StringMap map(std::string_view name) const;
  [[nodiscard]] Fields object(std::string_view name) const;
  [[nodiscard]] std::vector<Fields> objects(std::string_view name) const;
  /// Likewise for one of its members, whose name is data.
  [[nodiscard]] std::vector<Fields> objects_in(const Json& member) const;
  /// The members of an object whose values are objects.
  [[nodiscard]] std::map<std::string, Fields> members(std::string_view name) const;
  [[nodiscard]] const Json& json() const { return *json_; }
  /// Such as HostConfig.Memory.
  [[nodiscard]] std::string path_of(std::string_view name) const;

  [[nodiscard]] Result<> check() const { return *outcome_; }

 private:
  Fields(const Json& json, std::string path, std::shared_ptr<Result<>> outcome);
  /// Null, unless it has that type.
  [[nodiscard]] const Json& expect(const Json& value, berth_json_type type, const std::string& path) const;

  const Json* json_;
  std::string path_;
  std::shared_ptr<Result<>> outcome_;
};

}  // namespace berth::api::docker
