// SPDX-License-Identifier: Apache-2.0
#include "core/store/data_folder.hpp"

#include <sys/file.h>

#include "core/base/late_mounts.hpp"
#include "support/files.hpp"

namespace berth::store {

Result<Fd> lock_data_dir(const std::string& path, std::string_view program) {
  BERTH_TRY(check_mounted(path).within("data_dir"));
  const auto opened = [&]() -> Result<Fd> {
    BERTH_TRY(make_folders(path));
    if (::access(path.c_str(), W_OK) != 0) return cannot("write to ", path);
    return open_file(path, O_RDONLY | O_DIRECTORY);
  };
  auto folder = opened();
  if (!folder) {
    const std::string remedy =
        folder.error().system_code == EACCES ? cat("run ", program, " as root") : "check data_dir";
    return fail(Status::failed, folder.error().message, "; ", remedy);
  }
  if (::flock(folder->get(), LOCK_EX | LOCK_NB) == 0) return folder;
  if (errno != EWOULDBLOCK) return cannot("lock ", path);
  return fail(Status::conflict, "another ", program, " is already using ", path,
              "; stop it, or choose another data_dir");
}

}  // namespace berth::store
