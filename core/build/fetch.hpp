// SPDX-License-Identifier: Apache-2.0
// The sources of ADD that are elsewhere. These use the network of the thread that calls them.
#pragma once

#include "core/build/dockerfile/plan.hpp"
#include "core/build/selection.hpp"

namespace berth::build {

/// The strong ETag that the server has for it now. Empty if it gives none, or no answer.
std::string version_at(const std::string& url, const Deadline& deadline);
Result<Selection> download(const std::string& url, const std::string& checksum, ScratchFolder& scratch,
                           int64_t most_bytes, const Deadline& deadline);

}  // namespace berth::build
