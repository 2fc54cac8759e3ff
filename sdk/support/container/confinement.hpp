#pragma once

#include "support/container/plan.hpp"
#include "support/users.hpp"

namespace berth::container {

/// Takes on the plan's limits, filter and capabilities, and becomes the user. As in Docker, only root holds the
/// capabilities; for others they are a ceiling.
Result<> confine(const Plan& plan, const User& user);

}  // namespace berth::container
