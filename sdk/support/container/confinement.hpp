#pragma once

#include "support/container/plan.hpp"
#include "support/users.hpp"

namespace berth::container {

/// Becomes the user, with these capabilities. As in Docker, only root holds them; for others they are a ceiling.
Result<> become(const User& user, uint64_t capabilities);

/// Takes on the plan's limits and filter too.
Result<> confine(const Plan& plan, const User& user);

}  // namespace berth::container
