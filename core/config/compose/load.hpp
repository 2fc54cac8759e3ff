// SPDX-License-Identifier: Apache-2.0
// What load_compose() shares with its last step.
#pragma once

#include "core/config/compose/compose.hpp"
#include "core/config/compose/shapes.hpp"
#include "core/config/compose/variables.hpp"

namespace berth::config::compose {

/// Reads a .env or env_file over `earlier`. Errors and warnings name the file.
Result<StringMap> load_env_file(const std::string& path, const StringMap& outer, StringMap earlier,
                                const EnvFileUse& use);

/// What can be done only once the files are merged: profiles, env files, defaults, and checking that names resolve.
Result<> finish(ComposeProject& project, const Strings& profiles, const Context& context);

/// Gives each member of `map` that has no value the variable of its name, if there is one.
Result<> fill_from_environment(Yaml* map, const Context& context);

/// Makes absolute the folders that hold volumes.
void resolve_devices(Yaml& document, const Context& context);

}  // namespace berth::config::compose
