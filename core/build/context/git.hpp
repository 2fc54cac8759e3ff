// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/fd.hpp>

#include "core/build/dockerfile/plan.hpp"

namespace berth::build {

/// Fills an empty folder with one commit and its submodules, through the `git` program, and returns the path of the
/// part that was asked for. With an `environment`, git gets that alone, and reads none of this machine's settings.
Result<std::string> check_out(const GitSource& source, const std::string& checksum, const std::string& folder,
                              const std::optional<Strings>& environment, const Deadline& deadline);

}  // namespace berth::build
