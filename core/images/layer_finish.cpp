// SPDX-License-Identifier: Apache-2.0
#include <sys/xattr.h>

#include "core/images/layer.hpp"
#include "internal/tree_copy.hpp"
#include "support/files.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::images {
namespace {

bool is_opaque(const std::string& folder) { return ::lgetxattr(folder.c_str(), opaque_xattr, nullptr, 0) > 0; }

/// The file that shows at `path` when the layers are stacked, by its full path.
std::optional<std::string> find_in_stack(const Strings& layers, const std::string& path) {
  const Strings steps = split(path, '/');
  for (auto layer = layers.rbegin(); layer != layers.rend(); ++layer) {
    std::string here = *layer;
    bool hides_lower = false;
    size_t walked = 0;
    for (struct stat status{}; walked < steps.size(); ++walked) {
      hides_lower = hides_lower || is_opaque(here);
      here += cat('/', steps[walked]);
      if (::lstat(here.c_str(), &status) != 0) break;
      const bool whiteout = S_ISCHR(status.st_mode) && status.st_rdev == 0;
      if (whiteout || (walked + 1 < steps.size() && !S_ISDIR(status.st_mode))) return std::nullopt;
    }
    if (walked == steps.size()) return here;
    if (hides_lower) break;
  }
  return std::nullopt;
}

class Finisher {
 public:
  Finisher(int root, const LayerNotes& notes, const Strings& lowers) : root_(root), notes_(notes), lowers_(lowers) {}

  Result<> run() {
    for (const auto& [path, target] : notes_.links_to_lower)
      BERTH_TRY(copy_from_lower(path, target).within(quote(path)));
    for (const std::string& path : notes_.opaque_folders) BERTH_TRY(make_opaque(path));
    for (const std::string& path : notes_.whiteouts) BERTH_TRY(white_out(path).within(quote(path)));
    // Last, because every change inside a folder moves its time.
    for (const std::string& path : notes_.unlisted_folders) BERTH_TRY(set_folder(path, inherited(path)));
    for (const auto& [path, attributes] : notes_.listed_folders) BERTH_TRY(set_folder(path, attributes));
    return {};
  }

 private:
  [[nodiscard]] Result<Fd> open_folder(const std::string& path) const {
    return open_in_root(root_, path, O_RDONLY | O_DIRECTORY);
  }

  /// Whether this layer already hides whatever the lower ones have at `path`.
  [[nodiscard]] bool under_opaque(std::string path) const {
    while (!path.empty()) {
      path = clean_path(parent_of(path));
      if (notes_.opaque_folders.contains(path) || notes_.whiteouts.contains(path)) return true;
    }
    return false;
  }

  Result<> copy_from_lower(const std::string& path, const std::string& target) const {
    const auto source = find_in_stack(lowers_, target);
    const Fd to = BERTH_TRY(open_folder(parent_of(path)));
    if (!source || open_file(*source, O_PATH | O_DIRECTORY | O_NOFOLLOW))
      return invalid("the entry is a hard link to ", quote(target), ", which is no file in the image");
    const Fd from = BERTH_TRY(open_file(parent_of(*source), O_PATH | O_DIRECTORY));
    BERTH_TRY(remove_tree(to.get(), base_name(path)));
    return copy_entry(from.get(), base_name(*source), to.get(), base_name(path));
  }

  Result<> make_opaque(const std::string& path) const {
    const Fd folder = BERTH_TRY(open_folder(path));
    if (::fsetxattr(folder.get(), opaque_xattr, "y", 1, 0) != 0) return cannot("mark ", quote(path), " as opaque");
    return {};
  }

  // A whiteout with nothing to hide is left out: in a folder that only one layer has, overlayfs would list it.
  Result<> white_out(const std::string& path) const {
    if (under_opaque(path) || !find_in_stack(lowers_, path)) return {};
    const Fd parent = BERTH_TRY(open_folder(parent_of(path)));
    const std::string name = base_name(path);
    if (::mknodat(parent.get(), name.c_str(), S_IFCHR, 0) == 0) return {};
    if (errno != EEXIST) return cannot("make a whiteout");
    return open_at(parent.get(), name, O_PATH | O_DIRECTORY | O_NOFOLLOW) ? make_opaque(path) : Result<>();
  }

  [[nodiscard]] Attributes inherited(const std::string& path) const {
    const bool hidden = under_opaque(path) || notes_.whiteouts.contains(path);
    if (const auto lower = hidden ? std::nullopt : find_in_stack(lowers_, path)) {
      if (const auto folder = open_file(*lower, O_PATH | O_DIRECTORY | O_NOFOLLOW)) {
        if (auto attributes = read_attributes(folder->get(), ".")) return attributes.take();
      }
    }
    return {.mode = S_IFDIR | 0755, .uid = ::geteuid(), .gid = ::getegid(), .modified = {0, UTIME_OMIT}};
  }

  Result<> set_folder(const std::string& path, const Attributes& attributes) const {
    const Fd folder = BERTH_TRY(open_folder(path));
    return apply_attributes(folder.get(), ".", attributes).within(quote(path));
  }

  int root_;
  const LayerNotes& notes_;
  const Strings& lowers_;
};

}  // namespace

Result<> finish_layer(int root, const LayerNotes& notes, const Strings& lowers) {
  return Finisher(root, notes, lowers).run();
}

Strings visible_layers(Strings layers) {
  const auto opaque = std::find_if(layers.rbegin(), layers.rend(), is_opaque);
  if (opaque != layers.rend()) layers.erase(layers.begin(), opaque.base() - 1);
  return layers;
}

}  // namespace berth::images
