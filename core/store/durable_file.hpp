// SPDX-License-Identifier: Apache-2.0
// Small files that appear whole or not at all, and then survive a power cut. Only their owner can read them.
#pragma once

#include <berth/result.hpp>

namespace berth::store {

/// Succeeds, changing nothing, if the file is there already or another process has just made it.
Result<> create_file_once(const std::string& path, std::string_view data);
/// For a file that has one writer.
Result<> replace_file(const std::string& path, std::string_view data);

}  // namespace berth::store
