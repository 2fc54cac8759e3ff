#pragma once

#include <berth/result.hpp>
#include <functional>

namespace berth::vmm {

/// Passes on the data, decompressed if it is in a format that kernels and their modules come in.
Result<> unpack(std::string_view packed, const std::function<Result<>(std::string_view)>& take);

}  // namespace berth::vmm
