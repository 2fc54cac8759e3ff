// SPDX-License-Identifier: Apache-2.0
// wasmer's command line would show a module's environment to every user of the node, and cannot give it an empty
// variable, its own argv[0] or files in its root. A package's manifest can.
#pragma once

#include "plan.hpp"

namespace berth::wasm {

// In the package's folder.
inline constexpr const char* manifest_file = "wasmer.toml";
inline constexpr const char* module_file = "module.wasm";
inline constexpr const char* top_folder = "top";  ///< The files that the module sees directly under /.

std::string manifest_for(const Plan& plan);

}  // namespace berth::wasm
