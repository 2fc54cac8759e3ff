// SPDX-License-Identifier: Apache-2.0
#include "core/images/layer.hpp"
#include "core/model/syntax/units.hpp"
#include "internal/tar/tar_reader.hpp"
#include "support/files.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::images {
namespace {

constexpr std::string_view whiteout_prefix = ".wh.";
constexpr std::string_view opaque_marker = ".wh..wh..opq";
/// Notes are held in memory. This is room for about half a million folders.
constexpr size_t max_note_bytes = size_t{128} << 20;
constexpr size_t bytes_per_note = 200;

template <class Paths>
void forget_tree(Paths& paths, const std::string& path) {
  paths.erase(path);
  paths.erase(paths.lower_bound(path + '/'), paths.lower_bound(path + static_cast<char>('/' + 1)));
}

class Unpacker {
 public:
  /// With no `max_bytes` it is a plain tar.
  Unpacker(Reader& source, int root, std::optional<int64_t> max_bytes)
      : tar_(source), root_(root), max_bytes_(max_bytes) {
    notes_.unlisted_folders.insert("");
  }

  Result<LayerNotes> run() {
    for (size_t count = 1;; ++count) {
      const auto entry = BERTH_TRY(tar_.next());
      // A layer has its digest to show that it is whole.
      if (!entry && !is_layer() && !tar_.saw_end_marker())
        return invalid("the tar is cut short: it has no end marker after its ", count - 1, " entries");
      if (!entry) return std::move(notes_);
      if (entry->path.size() >= PATH_MAX)
        return invalid("the path that begins ", quote(entry->path.substr(0, 100)), " is longer than ", PATH_MAX - 1,
                       " bytes");
      if (is_layer()) BERTH_TRY(check_limits(*entry, count));
      BERTH_TRY(add(*entry).within(quote(entry->path)));
    }
  }

 private:
  [[nodiscard]] bool is_layer() const { return max_bytes_.has_value(); }

  // A sparse file counts whole, since a copy of it may not be sparse.
  Result<> check_limits(const TarEntry& entry, size_t count) {
    if (count > max_layer_entries) return invalid("the layer has more than ", max_layer_entries, " entries");
    if (note_bytes_ > max_note_bytes)
      return invalid("the layer has too many folders, whiteouts and links to lower layers");
    if (__builtin_add_overflow(bytes_, std::max<int64_t>(entry.size, 0), &bytes_)) bytes_ = INT64_MAX;
    return check_layer_size(bytes_, *max_bytes_);
  }

  /// Counts a note against the limit, and returns its path.
  const std::string& noted(const std::string& path) {
    note_bytes_ += bytes_per_note + path.size();
    return path;
  }

  Result<> add(const TarEntry& entry) {
    if (entry.path.empty()) {
      if (S_ISDIR(entry.attributes.mode)) note_folder("", entry);
      return {};
    }
    const std::string name = base_name(entry.path);
    // The bookkeeping folders of aufs, on which old images were built.
    if (is_layer() && name != opaque_marker && entry.path.starts_with(".wh..wh.")) return {};
    BERTH_TRY(enter(parent_of(entry.path)));
    if (is_layer() && name.starts_with(whiteout_prefix)) return note_whiteout(name);

    auto made = make(entry, name);
    if (made || made.error().system_code != EEXIST) return made;
    if (S_ISDIR(entry.attributes.mode) && open_at(parent_.get(), name, O_PATH | O_DIRECTORY | O_NOFOLLOW)) {
      note_folder(resolved(name), entry);
      return {};
    }
    if (entry.hardlink == entry.path) return {};
    BERTH_TRY(replace(name));
    if (S_ISDIR(entry.attributes.mode)) notes_.opaque_folders.insert(resolved(name));
    return make(entry, name);
  }

  /// Neighbours in a tar mostly share a parent, which stays open.
  Result<> enter(const std::string& path) {
    if (path == parent_path_) return {};
    const auto note = [this](const std::string& made) { notes_.unlisted_folders.insert(noted(made)); };
    parent_ = BERTH_TRY(make_folders_in_root(root_, path, note, &parent_resolved_));
    parent_path_ = path;
    return {};
  }

  [[nodiscard]] std::string resolved(std::string_view name) const {
    return cat(parent_resolved_, parent_resolved_.empty() ? "" : "/", name);
  }

  void note_folder(const std::string& path, const TarEntry& entry) {
    notes_.unlisted_folders.erase(path);
    notes_.listed_folders[noted(path)] = entry.attributes;
    for (const auto& [name, value] : entry.attributes.xattrs)
      note_bytes_ += bytes_per_note + name.size() + value.size();
  }

  Result<> note_whiteout(const std::string& name) {
    const std::string hidden = name.substr(whiteout_prefix.size());
    if (clean_path(hidden).empty()) return invalid("a whiteout must name a file");
    if (name == opaque_marker) {
      notes_.opaque_folders.insert(noted(parent_resolved_));
    } else {
      notes_.whiteouts.insert(noted(resolved(hidden)));
    }
    return {};
  }

  Result<> replace(const std::string& name) {
    const std::string path = resolved(name);
    forget_tree(notes_.listed_folders, path);
    forget_tree(notes_.unlisted_folders, path);
    forget_tree(notes_.opaque_folders, path);
    forget_tree(notes_.whiteouts, path);
    forget_tree(notes_.links_to_lower, path);
    parent_path_.clear();  // The way to the parent may have led through this.
    return remove_tree(parent_.get(), name);
  }

  Result<> make(const TarEntry& entry, const std::string& name) {
    if (entry.hardlink) return make_hardlink(*entry.hardlink, name);
    if (S_ISREG(entry.attributes.mode)) {
      const Fd file = BERTH_TRY(open_at(parent_.get(), name, O_WRONLY | O_CREAT | O_EXCL));
      BERTH_TRY(tar_.extract(file.get(), entry.size));
    } else if (S_ISCHR(entry.attributes.mode) && entry.attributes.device == 0) {
      notes_.whiteouts.insert(noted(resolved(name)));  // overlayfs could show it as nothing else.
      return {};
    } else {
      BERTH_TRY(make_node(parent_.get(), name, entry.attributes, entry.symlink));
    }
    if (!S_ISDIR(entry.attributes.mode)) return apply_attributes(parent_.get(), name, entry.attributes);
    note_folder(resolved(name), entry);
    return {};
  }

  Result<> make_hardlink(const std::string& target, const std::string& name) {
    if (const auto folder = open_in_root(root_, parent_of(target), O_PATH | O_DIRECTORY)) {
      if (::linkat(folder->get(), base_name(target).c_str(), parent_.get(), name.c_str(), 0) == 0) return {};
      if (errno != ENOENT) return cannot("link to ", quote(target));
    }
    // An empty file holds its place, so that a later entry of this name replaces it like any other.
    BERTH_TRY(open_at(parent_.get(), name, O_WRONLY | O_CREAT | O_EXCL));
    notes_.links_to_lower[noted(resolved(name))] = noted(target);
    return {};
  }

  TarReader tar_;
  int root_;
  std::optional<int64_t> max_bytes_;
  int64_t bytes_ = 0;
  size_t note_bytes_ = 0;
  LayerNotes notes_;
  Fd parent_;
  std::string parent_path_;
  std::string parent_resolved_;
};

}  // namespace

Result<> check_layer_size(int64_t bytes, int64_t max_bytes) {
  if (bytes <= max_bytes) return {};
  return invalid("a layer is larger than ", format_bytes(max_bytes), "; see images.max_layer_size");
}

Result<LayerNotes> unpack_layer(Reader& tar, int root, int64_t max_bytes) {
  return Unpacker(tar, root, max_bytes).run();
}

Result<LayerNotes> unpack_plain_tar(Reader& tar, int root) { return Unpacker(tar, root, std::nullopt).run(); }

}  // namespace berth::images
