// SPDX-License-Identifier: Apache-2.0
// Where a Compose file is looked for. The static `berth` uses this too, and cannot link the rest of core/config.
#pragma once

#include <cstdlib>

#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::config {

/// In the order in which they are tried.
inline constexpr std::string_view compose_file_names =
    "compose.yaml compose.yml docker-compose.yml docker-compose.yaml";

/// False only if this process's folder and variables are certain to name no project. It reads no file.
inline bool may_be_in_project() {
  for (const char* variable : {"COMPOSE_PROJECT_NAME", "COMPOSE_FILE", "COMPOSE_ENV_FILES"}) {
    if (std::getenv(variable) != nullptr) return true;
  }
  // Through a link, the folders above are those that the shell shows.
  const char* shown = std::getenv("PWD");
  for (std::string folder : {real_path(".").value_or(""), std::string(shown != nullptr ? shown : "")}) {
    for (; folder.starts_with('/'); folder = folder == "/" ? "" : parent_of(folder)) {
      for (const std::string& name : words(compose_file_names)) {
        if (exists(cat(folder, '/', name))) return true;
      }
    }
  }
  return exists(".env");
}

}  // namespace berth::config
