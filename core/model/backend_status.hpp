#pragma once

#include <berth/operations.hpp>

#include "internal/fields.hpp"

namespace berth {

enum class BackendState { ready, probing, unavailable, disabled, rejected };
constexpr std::array<std::string_view, 5> names(BackendState /*tag*/) {
  return {"ready", "probing", "unavailable", "disabled", "rejected"};
}

enum class Hosting { daemon, process };
constexpr std::array<std::string_view, 2> names(Hosting /*tag*/) { return {"daemon", "process"}; }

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

  [[nodiscard]] bool loaded() const { return state != BackendState::disabled && state != BackendState::rejected; }

  void fields(auto& field) {
    BERTH_FIELDS(field.required, name, state);
    BERTH_FIELDS(field.always, reason, remedy, path, version, isolation, priority, hosting, features, platforms,
                 operations);
    field.optional("node", node);
  }
};

}  // namespace berth
