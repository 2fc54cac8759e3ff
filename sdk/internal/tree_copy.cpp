// SPDX-License-Identifier: Apache-2.0
#include "internal/tree_copy.hpp"

#include <sys/sendfile.h>

#include "internal/file_extents.hpp"
#include "support/attributes.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

constexpr int folder_flags = O_PATH | O_DIRECTORY | O_NOFOLLOW;

Result<> copy_content(int from, const std::string& name, int to, const std::string& new_name) {
  const Fd source = BERTH_TRY(open_at(from, name, O_RDONLY | O_NOFOLLOW));
  const Fd target = BERTH_TRY(open_at(to, new_name, O_WRONLY | O_CREAT | O_EXCL));
  const off_t size = ::lseek(source.get(), 0, SEEK_END);
  int64_t end = 0;
  for (const Extent& extent : BERTH_TRY(data_extents(source.get(), size))) {
    end = extent.offset + extent.size;
    ::lseek(target.get(), extent.offset, SEEK_SET);
    for (off_t at = extent.offset; at < end;) {
      ssize_t count = ::copy_file_range(source.get(), &at, target.get(), nullptr, end - at, 0);
      if (count < 0) count = ::sendfile(target.get(), source.get(), &at, end - at);  // Across file systems.
      if (count < 0) return cannot("copy ", printable(name));
      if (count == 0) return fail(Status::failed, printable(name), " shrank while it was copied");
    }
  }
  if (end != size && ::ftruncate(target.get(), size) != 0) return cannot("copy ", printable(name));
  return {};
}

class TreeCopy {
 public:
  explicit TreeCopy(int root) : root_(root) {}

  Result<> copy_folder(int from, int to, const std::string& path) {
    if (path.size() > PATH_MAX) return invalid("a path is longer than ", PATH_MAX, " bytes");
    for (const std::string& name : BERTH_TRY(list_folder(from))) BERTH_TRY(copy(from, to, name, cat(path, '/', name)));
    return apply_attributes(to, ".", BERTH_TRY(read_attributes(from, ".")));
  }

 private:
  Result<> copy(int from, int to, const std::string& name, const std::string& path) {
    struct stat status {};
    if (::fstatat(from, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return cannot("examine ", printable(path));
    if (S_ISDIR(status.st_mode)) return copy_subfolder(from, to, name, path);
    BERTH_TRY(remove_tree(to, name));
    if (S_ISCHR(status.st_mode) && status.st_rdev == 0) return {};
    if (status.st_nlink > 1) {
      const auto [first, fresh] = linked_.emplace(std::pair(status.st_dev, status.st_ino), path);
      if (!fresh && ::linkat(root_, first->second.c_str(), to, name.c_str(), 0) == 0) return {};
    }
    return copy_entry(from, name, to, name);
  }

  Result<> copy_subfolder(int from, int to, const std::string& name, const std::string& path) {
    const Attributes attributes = BERTH_TRY(read_attributes(from, name));
    if (attributes.xattrs.contains(opaque_xattr) || !open_at(to, name, folder_flags)) {
      BERTH_TRY(remove_tree(to, name));
      BERTH_TRY(make_node(to, name, attributes, {}));
    }
    const Fd source = BERTH_TRY(open_at(from, name, folder_flags));
    const Fd target = BERTH_TRY(open_at(to, name, folder_flags));
    return copy_folder(source.get(), target.get(), path);
  }

  int root_;
  std::map<std::pair<dev_t, ino_t>, std::string> linked_;
};

}  // namespace

Result<> copy_entry(int from, const std::string& name, int to, const std::string& new_name) {
  const Attributes attributes = BERTH_TRY(read_attributes(from, name));
  if (S_ISREG(attributes.mode)) {
    BERTH_TRY(copy_content(from, name, to, new_name));
  } else {
    BERTH_TRY(make_node(to, new_name, attributes, S_ISLNK(attributes.mode) ? BERTH_TRY(read_link(from, name)) : ""));
  }
  return apply_attributes(to, new_name, attributes);
}

Result<> copy_tree(int from, int to) { return TreeCopy(to).copy_folder(from, to, "."); }

}  // namespace berth
