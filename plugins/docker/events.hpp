#pragma once

#include <berth/backend.hpp>

#include "plugins/docker/owner.hpp"

namespace berth::docker {

/// Tells the host of each container's end, and of each loss and return of the engine, until the deadline is cancelled.
void relay_events(const Host& host, Engine& engine, const Owner& owner, const Deadline& until);

}  // namespace berth::docker
