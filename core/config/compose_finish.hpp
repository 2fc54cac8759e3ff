#pragma once

#include "core/config/compose.hpp"
#include "core/config/compose_shapes.hpp"

namespace berth::compose {

/// What can be done only once the files are merged: profiles, env files, defaults, and checking that names resolve.
Result<> finish(ComposeProject& project, const Strings& profiles, const Context& context);

/// Gives each member of `map` that has no value the variable of its name, if there is one.
void fill_from_environment(Yaml* map, const StringMap& variables);

/// Makes absolute the folders that hold volumes.
void resolve_devices(Yaml& document, const Context& context);

/// Refuses a finished project whose keys contradict each other.
Result<> check_consistency(const ComposeProject& project);

}  // namespace berth::compose
