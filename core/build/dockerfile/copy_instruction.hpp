// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/build/dockerfile/plan.hpp"
#include "core/build/dockerfile/settings.hpp"

namespace berth::build {

/// From a checked COPY or ADD. It has no `origin` yet.
Result<CopyStep> read_copy(const Instruction& instruction, const Settings& settings);
/// Its line of the image's history. That has no password of a URL.
std::string history_of(const std::string& keyword, const CopyStep& copy);

/// For such as https://host/name.git#ref:folder, or git@host:name.git. Nothing if it is not a repository's address.
std::optional<GitSource> git_source_in(std::string_view text);
/// With any USER:PASSWORD@ of a URL hidden.
std::string without_passwords(std::string text);

/// A pattern that matches only that path.
std::string escape_wildcards(std::string_view path);

}  // namespace berth::build
