#include "core/images/folder_archive.hpp"

#include "core/images/decompress.hpp"
#include "core/images/layer.hpp"
#include "support/files.hpp"
#include "support/tar_writer.hpp"

namespace berth {
namespace {

class Packer {
 public:
  explicit Packer(TarWriter& tar) : tar_(tar) {}

  Result<> add(int folder, const std::string& name, const std::string& path) {
    if (path.size() > PATH_MAX) return invalid("a path is longer than ", PATH_MAX, " bytes");
    // All else goes through this descriptor, so swapping the name for a link or a device changes nothing.
    const auto held = open_at(folder, name, O_PATH | O_NOFOLLOW);
    if (!held) return held.error().system_code == ENOENT ? Result<>() : held.error();
    struct stat status {};
    ::fstat(held->get(), &status);
    Attributes attributes{status.st_mode, status.st_uid,  status.st_gid,
                          status.st_rdev, status.st_mtim, read_attributes(folder, name).value_or({}).xattrs};
    if (S_ISSOCK(status.st_mode)) return {};
    if (S_ISLNK(status.st_mode)) return tar_.add(path, attributes, -1, BERTH_TRY(read_link(held->get(), "")));
    if (S_ISREG(status.st_mode)) {
      if (status.st_nlink > 1 && !linked_.emplace(status.st_ino, path).second)
        return tar_.add(path, attributes, -1, linked_[status.st_ino]);
      const Fd file = BERTH_TRY(open_file(cat("/proc/self/fd/", held->get()), O_RDONLY));
      return tar_.add(path, attributes, file.get());
    }
    BERTH_TRY(tar_.add(path, attributes));
    const Strings names = S_ISDIR(status.st_mode) ? BERTH_TRY(list_folder(held->get())) : Strings{};
    for (const std::string& child : names) BERTH_TRY(add(held->get(), child, cat(path, '/', child)));
    return {};
  }

 private:
  TarWriter& tar_;
  std::map<ino_t, std::string> linked_;
};

}  // namespace

Result<> pack_folder(const ArchiveRequest& request, const Deadline& deadline) {
  const Fd root = BERTH_TRY(open_file(request.folder, O_PATH | O_DIRECTORY));
  TarWriter tar([&](std::string_view piece) { return write_all(request.tar.get(), piece, deadline); });
  BERTH_TRY(Packer(tar).add(root.get(), ".", "."));
  return tar.finish();
}

Result<> unpack_folder(const ArchiveRequest& request) {
  const Fd root = BERTH_TRY(open_file(request.folder, O_PATH | O_DIRECTORY));
  FileReader file(request.tar.get());
  const auto tar = BERTH_TRY(decompress(file));
  return finish_layer(root.get(), BERTH_TRY(unpack_layer(*tar, root.get(), false)), {});
}

}  // namespace berth
