// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <unistd.h>

#include <cstdlib>
#include <optional>

#include "support/text.hpp"

namespace berth {

/// The path of an administrator's tool: in PATH, or else in the sbin folders, which a user's PATH often lacks.
inline std::optional<std::string> find_system_program(std::string_view name) {
  const char* given = std::getenv("PATH");
  const std::string folders = cat(given != nullptr ? given : "", ":/usr/local/sbin:/usr/sbin:/sbin:/usr/bin");
  for (const std::string& folder : split(folders, ':')) {
    if (std::string path = cat(folder, '/', name); folder.starts_with('/') && ::access(path.c_str(), X_OK) == 0)
      return path;
  }
  return std::nullopt;
}

}  // namespace berth
