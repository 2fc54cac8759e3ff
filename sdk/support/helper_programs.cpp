// SPDX-License-Identifier: Apache-2.0
#include "support/helper_programs.hpp"

#include <dlfcn.h>

#include "support/files.hpp"
#include "support/process.hpp"

namespace berth {

Result<std::string> helper_folder() {
  const std::string own = BERTH_TRY(program_folder());
  if (base_name(own) == "berth" && exists(own + "/berth-plugin-runner")) return own;
  const auto installed = real_path(own + "/" BERTH_BIN_TO_HELPERS);
  return installed ? *installed : parent_of(own) + "/lib/berth";
}

Result<std::string> find_helper(std::string_view name) {
  // This code is linked into each plugin, so its address names the plugin's file.
  Dl_info library{};
  if (::dladdr(reinterpret_cast<void*>(&find_helper), &library) == 0)
    return fail(Status::failed, "cannot find this library");
  const std::string beside = parent_of(BERTH_TRY(real_path(library.dli_fname)));
  const std::string installed = BERTH_TRY(helper_folder());
  for (const std::string& folder : {beside, parent_of(beside), installed}) {
    if (std::string path = cat(folder, '/', name); exists(path)) return path;
  }
  return fail(Status::unavailable, parent_of(beside), '/', name, " is missing");
}

}  // namespace berth
