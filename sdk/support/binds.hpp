#pragma once

#include <berth/start.hpp>

namespace berth {

/// Fails, naming it, if the source of a bind is missing and is not to be made. For a backend's preflight.
Result<> check_bind_sources(const Sandbox& sandbox);

}  // namespace berth
