#pragma once

#include "core/config/compose.hpp"
#include "core/config/compose_shapes.hpp"

namespace berth::compose {

/// What can be done only once the files are merged: profiles, env files, defaults, and checking that names resolve.
Result<> finish(ComposeProject& project, const Strings& profiles, const Context& context);

}  // namespace berth::compose
