// SPDX-License-Identifier: Apache-2.0
// What the backend hands to the launcher, in a file in memory, since the environment may hold secrets.
#pragma once

#include <berth/start.hpp>

namespace berth::wasm {

struct Plan {
  Strings argv;
  Strings env;
  std::string module;  ///< From the image's root, with no link in it.
  std::string folder;  ///< The instance's own.
  std::string wasmer;

  [[nodiscard]] std::string root() const { return folder + "/root"; }

  void fields(auto& field) {
    field.required("argv", argv);
    field.required("env", env);
    field.required("module", module);
    field.required("folder", folder);
    field.required("wasmer", wasmer);
  }
};

}  // namespace berth::wasm
