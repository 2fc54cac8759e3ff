#include "core/images/folder_archive.hpp"

#include "core/images/decompress.hpp"
#include "core/images/layer.hpp"
#include "support/files.hpp"
#include "support/tar_writer.hpp"

namespace berth {

Result<> pack_folder(const ArchiveRequest& request, const Deadline& deadline) {
  return write_folder_tar(request.folder,
                          [&](std::string_view piece) { return write_all(request.tar.get(), piece, deadline); });
}

Result<> unpack_folder(const ArchiveRequest& request) {
  const Fd root = BERTH_TRY(open_file(request.folder, O_PATH | O_DIRECTORY));
  FileReader file(request.tar.get());
  const auto tar = BERTH_TRY(decompress(file));
  return finish_layer(root.get(), BERTH_TRY(unpack_plain_tar(*tar, root.get())), {});
}

}  // namespace berth
