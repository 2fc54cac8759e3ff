// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/build/dockerfile/plan.hpp"
#include "core/build/dockerfile/settings.hpp"

namespace berth::build {

/// From a checked RUN. Its mounts have no `origin` yet.
Result<RunStep> read_run(const Instruction& instruction, const Settings& settings);

/// The KEY=VALUE pieces of a flag such as --mount, between commas. A piece in double quotes may hold commas.
std::vector<std::pair<std::string, std::optional<std::string>>> split_options(std::string_view text);

}  // namespace berth::build
