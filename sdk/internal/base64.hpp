// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/result.hpp>

namespace berth {

std::string base64_encode(std::string_view bytes);
/// Padding is optional.
Result<std::string> base64_decode(std::string_view text);

}  // namespace berth
