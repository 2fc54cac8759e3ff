// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "plugins/common/plan.hpp"

namespace berth::container {

/// The whole of a launcher, which is started in new namespaces as support/launch.hpp describes, and is sent a Plan. It
/// builds the container around itself, and stays as its PID 1. For an exec it joins a container instead.
int run_launcher(const Strings& arguments);

}  // namespace berth::container
