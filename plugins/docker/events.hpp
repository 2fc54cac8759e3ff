#pragma once

#include <berth/backend.hpp>

#include "plugins/docker/owner.hpp"

namespace berth::docker {

/// Tells the host of each container's end, and of each loss and return of the engine, until the deadline is cancelled.
/// `created` hears of each new container's instance, and gets an empty id when some may have been missed.
void relay_events(const Host& host, Engine& engine, const Owner& owner, const Deadline& until,
                  const std::function<void(const std::string&)>& created);

}  // namespace berth::docker
