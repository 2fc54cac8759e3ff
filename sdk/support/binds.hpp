// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/start.hpp>

namespace berth {

/// Fails, naming it, if the source of a bind is missing and is not to be made. For a backend's preflight.
Result<> check_bind_sources(const Sandbox& sandbox);

/// Makes its source, if that is missing and is to be made.
Result<> make_bind_source(const Bind& bind);

}  // namespace berth
