// SPDX-License-Identifier: Apache-2.0
// Platforms, written as OS/ARCHITECTURE[/VARIANT]: what an image is made for, and what a backend runs.
#pragma once

#include <berth/start.hpp>

namespace berth {

/// The platform of work that has no image. Only a backend that lists it gets such work.
inline constexpr std::string_view no_platform = "none";

/// In the image specification's words, from such as linux/x86_64, aarch64 or wasi/wasm32.
std::string normalise_platform(std::string_view text);
/// For one that a user wrote. Empty is allowed.
Result<> check_platform(std::string_view text);

/// Whether something for `platform` will do where `wanted` is asked for. Only the parts that both have count, so
/// "linux" admits linux/arm64, and an empty one admits all. Variants never count.
bool admits_platform(std::string_view wanted, std::string_view platform);

/// This machine's, such as "linux/amd64".
std::string node_platform();

}  // namespace berth
