#include "core/images/layer.hpp"
#include "core/images/tar_reader.hpp"
#include "support/files.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

constexpr std::string_view whiteout_prefix = ".wh.";
constexpr std::string_view opaque_marker = ".wh..wh..opq";
/// A whole distribution's worth of packages has about a tenth of this.
constexpr size_t max_entries = 5'000'000;

template <class Paths>
void forget_tree(Paths& paths, const std::string& path) {
  paths.erase(path);
  paths.erase(paths.lower_bound(path + '/'), paths.lower_bound(path + static_cast<char>('/' + 1)));
}

class Unpacker {
 public:
  Unpacker(Reader& source, int root, bool whiteouts) : tar_(source), root_(root), whiteouts_(whiteouts) {
    notes_.unlisted_folders.insert("");
  }

  Result<LayerNotes> run() {
    for (size_t count = 0; count < max_entries; ++count) {
      const auto entry = BERTH_TRY(tar_.next());
      if (!entry) return std::move(notes_);
      BERTH_TRY(add(*entry).within(quote(entry->path)));
    }
    return invalid("it has more than ", max_entries, " entries");
  }

 private:
  Result<> add(const TarEntry& entry) {
    if (entry.path.empty()) {
      if (S_ISDIR(entry.attributes.mode)) note_folder("", entry);
      return {};
    }
    const std::string name = base_name(entry.path);
    // The bookkeeping folders of aufs, on which old images were built.
    if (whiteouts_ && name != opaque_marker && entry.path.starts_with(".wh..wh.")) return {};
    BERTH_TRY(enter(parent_of(entry.path)));
    if (whiteouts_ && name.starts_with(whiteout_prefix)) return note_whiteout(name);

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
    const auto note = [this](const std::string& made) { notes_.unlisted_folders.insert(made); };
    parent_ = BERTH_TRY(make_folders_in_root(root_, path, note, &parent_resolved_));
    parent_path_ = path;
    return {};
  }

  [[nodiscard]] std::string resolved(std::string_view name) const {
    return cat(parent_resolved_, parent_resolved_.empty() ? "" : "/", name);
  }

  void note_folder(const std::string& path, const TarEntry& entry) {
    notes_.unlisted_folders.erase(path);
    notes_.listed_folders[path] = entry.attributes;
  }

  Result<> note_whiteout(const std::string& name) {
    const std::string hidden = name.substr(whiteout_prefix.size());
    if (clean_path(hidden).empty()) return invalid("a whiteout must name a file");
    if (name == opaque_marker) {
      notes_.opaque_folders.insert(parent_resolved_);
    } else {
      notes_.whiteouts.insert(resolved(hidden));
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
      notes_.whiteouts.insert(resolved(name));  // overlayfs could show it as nothing else.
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
    notes_.links_to_lower[resolved(name)] = target;
    return {};
  }

  TarReader tar_;
  int root_;
  bool whiteouts_;
  LayerNotes notes_;
  Fd parent_;
  std::string parent_path_;
  std::string parent_resolved_;
};

}  // namespace

Result<LayerNotes> unpack_layer(Reader& tar, int root, bool whiteouts) { return Unpacker(tar, root, whiteouts).run(); }

}  // namespace berth
