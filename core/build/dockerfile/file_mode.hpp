// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <sys/stat.h>

#include <berth/result.hpp>

namespace berth::build {

/// The mode, with its type, after a change as chmod takes it: 0755, or u=rwX,go-w.
Result<mode_t> change_mode(mode_t mode, std::string_view change);

}  // namespace berth::build
