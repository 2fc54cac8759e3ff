// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/result.hpp>

namespace berth {

/// The folder of the helper programs of the berth that is running.
Result<std::string> helper_folder();

/// The path of a program that ships with the calling plugin: beside its library, one folder above that, or else among
/// the helpers of the berth that loaded it.
Result<std::string> find_helper(std::string_view name);

}  // namespace berth
