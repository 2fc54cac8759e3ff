// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/operations.hpp>

#include "internal/fields.hpp"

namespace berth {

enum class BackendState { ready, probing, unavailable, disabled, rejected };
constexpr std::array<std::string_view, 5> names(BackendState /*tag*/) {
  return {"ready", "probing", "unavailable", "disabled", "rejected"};
}

/// One row of the registry.
struct BackendStatus {
  std::string name;
  BackendState state = BackendState::probing;
  std::string reason;
  std::string remedy;
  std::string path;
  std::string version;
  std::optional<Isolation> isolation;
  int priority = 0;
  std::optional<Hosting> hosting;
  Strings features;
  Strings platforms;
  Strings operations;
  std::string node;  ///< In a controller's listing.
  std::map<std::string, std::string> attributes;
  std::string library;   ///< Its library's name, if that is another.
  bool failing = false;  ///< Its probe passes, but a recent call crashed, hung or made no sense.

  [[nodiscard]] bool loaded() const { return state != BackendState::disabled && state != BackendState::rejected; }

  void fields(auto& field) {
    BERTH_FIELDS(field.required, name, state);
    BERTH_FIELDS(field.always, reason, remedy, path, version, isolation, priority, hosting, features, platforms,
                 operations);
    BERTH_FIELDS(field.optional, node, attributes, library, failing);
  }
};

/// What reloading the backends did to one.
struct BackendChange {
  enum class Kind { unchanged, added, replaced, kept, failed };

  std::string name;
  Kind change = Kind::unchanged;
  std::string reason;

  void fields(auto& field) { BERTH_FIELDS(field.always, name, change, reason); }
};
constexpr std::array<std::string_view, 5> names(BackendChange::Kind /*tag*/) {
  return {"unchanged", "added", "replaced", "kept", "failed"};
}

}  // namespace berth
