// Which files a project is read from, and with which variables.
#pragma once

#include "core/config/compose.hpp"

namespace berth::compose {

struct Sources {
  Strings files;
  std::string folder;  ///< The project's. It is named as the user reached it, which may be through a link.
  StringMap variables;
};

Result<Sources> find_sources(const ComposeOptions& options, Strings& warnings);

/// Adds the variables of `files`, or with none those of any .env in `folder`. `outer` wins over the files, and a later
/// file over an earlier one.
Result<StringMap> with_env_files(StringMap outer, Strings files, const std::string& folder, Strings& warnings);

/// Reads a .env or env_file over `earlier`. Errors and warnings name the file.
Result<StringMap> load_env_file(const std::string& path, const StringMap& outer, StringMap earlier, Strings& warnings);

/// The items of a variable that holds a list. An unset one has none.
Strings listed_in(const StringMap& variables, const std::string& name, std::string_view separator = ",");

}  // namespace berth::compose
