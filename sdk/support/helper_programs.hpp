#pragma once

#include <berth/result.hpp>

namespace berth {

/// The path of a program that ships with the calling plugin: one folder above its library, or else among the helpers
/// of the berth that loaded it.
Result<std::string> find_helper(std::string_view name);

}  // namespace berth
