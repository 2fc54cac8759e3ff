#include "hosts/berth/folder_tar.hpp"

#include "support/files.hpp"
#include "support/tar_writer.hpp"

namespace berth {

Result<> tar_oci_folder(const std::string& folder, const PieceSink& send) {
  if (!exists(folder + "/index.json")) {
    return invalid(
        "it has no index.json, so it is not an OCI folder; for a root folder, pipe in `tar -C FOLDER -c .` as -");
  }
  Strings names = BERTH_TRY(list_folder(folder + "/blobs/sha256"));
  for (std::string& name : names) name.insert(0, "blobs/sha256/");
  names.emplace_back("index.json");
  TarWriter tar(send);
  for (const std::string& name : names) {
    const Fd file = BERTH_TRY(open_file(cat(folder, '/', name), O_RDONLY));
    BERTH_TRY(tar.add(name, {.mode = S_IFREG | 0644}, file.get()));
  }
  return tar.finish();
}

}  // namespace berth
