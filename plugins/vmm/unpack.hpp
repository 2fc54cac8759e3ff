#pragma once

#include "support/reader.hpp"

namespace berth::vmm {

/// Passes on the data, decompressed if it is in a format that kernels and their modules come in.
Result<> unpack(std::string_view packed, const PieceSink& take);

}  // namespace berth::vmm
