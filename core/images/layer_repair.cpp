// SPDX-License-Identifier: Apache-2.0
#include "core/images/layer_repair.hpp"

#include <sys/xattr.h>

#include <mutex>

#include "core/base/digest.hpp"
#include "internal/tree_copy.hpp"
#include "support/attributes.hpp"
#include "support/files.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::images {
namespace {

Result<struct stat> status_at(int folder, const std::string& name) {
  struct stat status {};
  if (::fstatat(folder, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return cannot("examine ", printable(name));
  return status;
}

/// Folders and whiteouts that a tar does not list have the time of their unpacking, so only a file's time counts.
std::string summary_of(const struct stat& it) {
  const std::string common = cat(it.st_mode, ' ', it.st_uid, ' ', it.st_gid, ' ', it.st_rdev);
  return S_ISREG(it.st_mode) ? cat(common, ' ', it.st_size, ' ', it.st_mtim.tv_sec, '.', it.st_mtim.tv_nsec) : common;
}

Result<bool> same_contents(int first, int second, const std::string& name) {
  const Fd one = BERTH_TRY(open_at(first, name, O_RDONLY | O_NOFOLLOW));
  const Fd other = BERTH_TRY(open_at(second, name, O_RDONLY | O_NOFOLLOW));
  bool same = true;
  std::string theirs;
  BERTH_TRY(FileReader(one.get()).drain([&](std::string_view piece) -> Result<> {
    theirs.resize(piece.size());
    same = same && BERTH_TRY(FileReader(other.get()).fill(theirs)) == piece.size() && theirs == piece;
    return {};
  }));
  return same;
}

/// A folder's own attributes, or all of anything else.
Result<bool> same_entry(int first, int second, const std::string& name) {
  const struct stat one = BERTH_TRY(status_at(first, name));
  const struct stat other = BERTH_TRY(status_at(second, name));
  if (summary_of(one) != summary_of(other) || (!S_ISDIR(one.st_mode) && one.st_nlink != other.st_nlink)) return false;
  const Attributes attributes = BERTH_TRY(read_attributes(first, name));
  if (attributes.xattrs != BERTH_TRY(read_attributes(second, name)).xattrs) return false;
  if (S_ISLNK(one.st_mode)) return read_link(first, name).value_or("") == read_link(second, name).value_or("");
  return S_ISREG(one.st_mode) ? same_contents(first, second, name) : true;
}

Result<> restore_folder(int folder, const Attributes& wanted) {
  const Attributes present = BERTH_TRY(read_attributes(folder, "."));
  for (const auto& [key, value] : present.xattrs) {
    if (!wanted.xattrs.contains(key) && ::fremovexattr(folder, key.c_str()) != 0) return cannot("remove ", key);
  }
  if (wanted.xattrs.contains(opaque_xattr) && ::fsetxattr(folder, opaque_xattr, "y", 1, 0) != 0)
    return cannot("mark the folder as opaque");
  return apply_attributes(folder, ".", wanted);
}

/// Leaves the folders that both have to the caller, in `subfolders`.
Result<bool> repair_folder(int damaged, int sound, Strings& subfolders) {
  const Attributes attributes = BERTH_TRY(read_attributes(sound, "."));
  bool differed = !BERTH_TRY(same_entry(sound, damaged, "."));
  const Strings wanted = BERTH_TRY(list_folder(sound));
  for (const std::string& name : BERTH_TRY(list_folder(damaged))) {
    if (std::ranges::binary_search(wanted, name)) continue;
    BERTH_TRY(remove_tree(damaged, name));
    differed = true;
  }
  for (const std::string& name : wanted) {
    const bool is_folder = S_ISDIR(BERTH_TRY(status_at(sound, name)).st_mode);
    const bool was_folder = S_ISDIR(status_at(damaged, name).value_or({}).st_mode);
    if (is_folder && was_folder) subfolders.push_back(name);
    if ((is_folder && was_folder) || same_entry(sound, damaged, name).value_or(false)) continue;
    if (is_folder != was_folder) BERTH_TRY(remove_tree(damaged, name));
    if (::renameat(sound, name.c_str(), damaged, name.c_str()) != 0) return cannot("replace ", printable(name));
    differed = true;
  }
  if (differed) BERTH_TRY(restore_folder(damaged, attributes));
  return differed;
}

}  // namespace

Result<std::string> stamp_of(const std::string& layer) {
  const Fd root = BERTH_TRY(open_file(layer, O_PATH | O_DIRECTORY));
  Digester digester;
  digester.add(summary_of(BERTH_TRY(status_at(root.get(), "."))));
  for (Strings left{""}; !left.empty();) {
    const std::string path = std::move(left.back());
    left.pop_back();
    const Fd folder = BERTH_TRY(open_in_root(root.get(), path, O_RDONLY | O_DIRECTORY));
    for (const std::string& name : BERTH_TRY(list_folder(folder.get()))) {
      const struct stat status = BERTH_TRY(status_at(folder.get(), name));
      digester.add(cat('\0', path, '/', name, '\0', summary_of(status)));
      if (S_ISDIR(status.st_mode)) left.push_back(cat(path, path.empty() ? "" : "/", name));
    }
  }
  return digester.finish();
}

Result<bool> repair_layer(const std::string& layer, const std::string& sound) {
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  const Fd damaged_root = BERTH_TRY(open_file(layer, O_PATH | O_DIRECTORY));
  const Fd sound_root = BERTH_TRY(open_file(sound, O_PATH | O_DIRECTORY));
  bool differed = false;
  for (Strings left{""}; !left.empty();) {
    const std::string path = std::move(left.back());
    left.pop_back();
    const Fd to = BERTH_TRY(open_in_root(damaged_root.get(), path, O_RDONLY | O_DIRECTORY));
    const Fd from = BERTH_TRY(open_in_root(sound_root.get(), path, O_RDONLY | O_DIRECTORY));
    Strings subfolders;
    differed |= BERTH_TRY(repair_folder(to.get(), from.get(), subfolders).within(layer, '/', printable(path)));
    for (const std::string& name : subfolders) left.push_back(cat(path, path.empty() ? "" : "/", name));
  }
  return differed;
}

}  // namespace berth::images
