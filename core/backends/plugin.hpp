// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/operations.hpp>
#include <functional>

#include "internal/fields.hpp"
#include "support/json.hpp"

namespace berth::backends {

/// The shape that every operation and host service has. It blocks, and any thread may call it.
using NamedCall = std::function<Result<Json>(const std::string& name, const Json& request, const Deadline& deadline)>;

/// What a library says of itself, once checked.
struct PluginDescription {
  Manifest manifest;
  Strings operations;

  void fields(auto& field) { BERTH_FIELDS(field.required, manifest, operations); }
};

/// What a plugin's process is doing.
struct Effort {
  std::chrono::nanoseconds cpu_time{};
  bool has_children = false;
};

/// One opening of a backend library, wherever it is hosted. It is opened at the first call.
class Plugin {
 public:
  virtual ~Plugin() = default;

  /// Blocks. Any thread.
  virtual Result<Json> call(const std::string& operation, const Json& request, const Deadline& deadline) = 0;
  /// Says that a call has ignored both its deadline and its cancellation. Called until the call returns; does not
  /// block.
  virtual void give_up() {}
  /// None unless it has a process to itself. Does not block.
  virtual std::optional<Effort> effort() { return std::nullopt; }
};

}  // namespace berth::backends
