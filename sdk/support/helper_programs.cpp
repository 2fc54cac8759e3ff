#include "support/helper_programs.hpp"

#include <dlfcn.h>

#include "support/files.hpp"
#include "support/process.hpp"

namespace berth {

Result<std::string> find_helper(std::string_view name) {
  // This code is linked into each plugin, so its address names the plugin's file.
  Dl_info library{};
  if (::dladdr(reinterpret_cast<void*>(&find_helper), &library) == 0)
    return fail(Status::failed, "cannot find this library");
  const std::string beside_library = parent_of(parent_of(BERTH_TRY(real_path(library.dli_fname))));
  const std::string host_folder = BERTH_TRY(program_folder());
  for (const std::string& folder : {beside_library, host_folder, parent_of(host_folder) + "/" BERTH_PRIVATE_DIR}) {
    if (std::string path = cat(folder, '/', name); exists(path)) return path;
  }
  return fail(Status::unavailable, beside_library, '/', name, " is missing");
}

}  // namespace berth
