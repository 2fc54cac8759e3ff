#pragma once

#include <berth/operations.hpp>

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

  [[nodiscard]] bool loaded() const { return state != BackendState::disabled && state != BackendState::rejected; }

  void fields(auto& field) {
    field.required("name", name);
    field.required("state", state);
    field.always("reason", reason);
    field.always("remedy", remedy);
    field.always("path", path);
    field.always("version", version);
    field.always("isolation", isolation);
    field.always("priority", priority);
    field.always("hosting", hosting);
    field.always("features", features);
    field.always("platforms", platforms);
    field.always("operations", operations);
  }
};

}  // namespace berth
