// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/fd.hpp>

namespace berth::store {

/// Makes a daemon's data_dir if need be. Nobody else can take it while the descriptor is open.
Result<Fd> lock_data_dir(const std::string& path, std::string_view program);

}  // namespace berth::store
