// SPDX-License-Identifier: Apache-2.0
#include "core/build/selection.hpp"

#include "core/build/context/folder_tree.hpp"
#include "core/images/decompress.hpp"
#include "core/images/layer.hpp"
#include "core/store/disk.hpp"
#include "internal/tar/tar_reader.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::build {
namespace {

Error no_such_source(const std::string& path) { return fail(Status::not_found, "there is no ", quote(path)); }

Result<> add_content(Selection& selection, const FileTree& tree, const std::string& folder, const PathFilter& filter,
                     const std::string& prefix) {
  return walk(tree, folder, filter, prefix, [&](const std::string& path, FileEntry entry) {
    selection.below.push_back({path_in(prefix, path), std::move(entry)});
    return Result<>();
  });
}

bool is_tar(int file, int64_t size) {
  FileReader packed(file, 0, size);
  const auto plain = images::decompress(packed);
  return plain && TarReader(**plain).next().value_or({});
}

Result<std::string> digest_of_content(const FileEntry& entry) {
  if (!entry.is_file() || !entry.digest.empty()) return entry.digest;
  const Fd file = BERTH_TRY(open_file(entry.file, O_RDONLY | O_NOFOLLOW));
  Digester digester;
  BERTH_TRY(FileReader(file.get()).drain([&digester](std::string_view piece) {
    digester.add(piece);
    return Result<>();
  }));
  return digester.finish();
}

Result<> copy_file(const FileEntry& entry, const std::string& path, store::DiskWatch& disk) {
  const Fd from = BERTH_TRY(open_file(entry.file, O_RDONLY | O_NOFOLLOW));
  const Fd to = BERTH_TRY(open_file(path, O_WRONLY | O_CREAT | O_EXCL));
  return FileReader(from.get()).drain([&](std::string_view piece) -> Result<> {
    BERTH_TRY(disk.before_writing(piece.size()));
    return write_all(to.get(), piece);
  });
}

}  // namespace

Result<Selection> select_path(const FileTree& tree, const std::string& path, const PathFilter& filter) {
  FoundPath found = BERTH_TRY(follow(tree, clean_path(path)));
  if (!found.entry) return no_such_source(path);
  Selection selection{base_name(clean_path(path)), *std::move(found.entry)};
  if (selection.top.is_folder()) BERTH_TRY(add_content(selection, tree, found.path, filter, {}));
  return selection;
}

Result<std::vector<Selection>> select_matches(const FileTree& tree, const std::string& pattern,
                                              const PathFilter& filter) {
  std::vector<Selection> selections;
  for (const std::string& path : BERTH_TRY(expand_pattern(tree, pattern, false))) {
    Selection selection = BERTH_TRY(select_path(tree, path, filter));
    if (selection.top.is_folder() || !filter.excludes(selection.name)) selections.push_back(std::move(selection));
  }
  return selections;
}

Result<Selection> select_with_parents(const FileTree& tree, const std::string& pattern, const PathFilter& filter) {
  const size_t pivot = pattern.find("/./");
  const size_t dropped = pivot == std::string::npos ? 0 : split(clean_path(pattern.substr(0, pivot)), '/').size();
  Selection selection{.top = *BERTH_TRY(ListedTree().find({}))};
  std::set<std::string> taken;
  for (const std::string& match : BERTH_TRY(expand_pattern(tree, pattern, true))) {
    std::string whole;
    std::string kept;
    size_t depth = 0;
    std::vector<SelectedEntry> parents;
    for (const std::string& name : split(match, '/')) {
      if (!kept.empty()) {
        const FoundPath parent = BERTH_TRY(follow(tree, whole));
        parents.push_back({kept, parent.entry.value_or(FileEntry{}), true});
      }
      whole = path_in(whole, name);
      if (++depth > dropped) kept = path_in(kept, name);
    }
    const FoundPath folder = BERTH_TRY(follow(tree, kept.empty() ? whole : folder_above(whole)));
    const std::string real = kept.empty() ? folder.path : path_in(folder.path, base_name(whole));
    const auto entry = folder.entry && folder.entry->is_folder() ? BERTH_TRY(tree.find(real)) : std::nullopt;
    if (!entry) return no_such_source(match);
    if (!kept.empty() && filter.excludes(kept)) continue;
    if (!kept.empty()) parents.push_back({kept, *entry});
    for (SelectedEntry& it : parents)
      if (taken.insert(it.path).second) selection.below.push_back(std::move(it));
    if (entry->is_folder()) BERTH_TRY(add_content(selection, tree, real, filter, kept));
  }
  return selection;
}

Result<std::set<std::string>> unpack_into(const std::string& folder, Reader& archive, int64_t most_bytes) {
  const Fd root = BERTH_TRY(open_file(folder, O_PATH | O_DIRECTORY));
  const auto plain = BERTH_TRY(images::decompress(archive));
  store::DiskWatch disk(folder);
  int64_t bytes = 0;
  WatchedReader bounded(*plain, [&](std::string_view piece) -> Result<> {
    BERTH_TRY(images::check_layer_size(bytes += std::ssize(piece), most_bytes));
    return disk.before_writing(piece.size());
  });
  const images::LayerNotes notes = BERTH_TRY(images::unpack_plain_tar(bounded, root.get()));
  BERTH_TRY(images::finish_layer(root.get(), notes, {}));
  return notes.unlisted_folders;
}

Result<std::optional<Selection>> unpack_archive(const FileEntry& file, ScratchFolder& scratch, int64_t most_bytes) {
  if (!file.is_file()) return std::nullopt;
  const Fd opened = BERTH_TRY(open_file(file.file, O_RDONLY | O_NOFOLLOW));
  if (!is_tar(opened.get(), file.size)) return std::nullopt;
  const std::string folder = BERTH_TRY(scratch.new_folder());
  FileReader packed(opened.get());
  const std::set<std::string> implied = BERTH_TRY(unpack_into(folder, packed, most_bytes));
  Selection selection = BERTH_TRY(select_path(FolderTree(folder, FolderTree::Owners::kept), {}));
  for (SelectedEntry& it : selection.below) it.is_implied = implied.contains(it.path);
  selection.top.attributes.modified = file.attributes.modified;
  selection.is_unpacked = true;
  return selection;
}

Result<> add_to_digest(Digester& digester, const Selection& selection) {
  StringMap first_links;
  const auto add = [&](const std::string& path, const FileEntry& entry) -> Result<> {
    const Attributes& its = entry.attributes;
    const std::string content = BERTH_TRY(digest_of_content(entry));
    constexpr char end = '\0';
    digester.add(cat(path, end, its.mode, end, its.uid, end, its.gid, end, its.device, end, entry.link, end, content,
                     end, entry.identity.empty() ? "" : first_links.emplace(entry.identity, path).first->second, end,
                     its.xattrs.size(), end));
    for (const auto& [name, value] : its.xattrs) digester.add(cat(name, end, value.size(), end, value));
    return {};
  };
  digester.add(cat(selection.below.size(), selection.may_unpack ? " archive " : " files "));
  BERTH_TRY(add(selection.name, selection.top));
  for (const SelectedEntry& it : selection.below) BERTH_TRY(add(it.path, it.entry));
  return {};
}

Result<> copy_out(const Selection& selection, const std::string& path) {
  const Fd holder = BERTH_TRY(open_file(parent_of(path), O_PATH | O_DIRECTORY));
  const std::string top = base_name(path);
  store::DiskWatch disk(parent_of(path));
  const auto make = [&](const std::string& below, const FileEntry& entry) {
    return entry.is_file() ? copy_file(entry, path_in(path, below), disk)
                           : make_node(holder.get(), path_in(top, below), entry.attributes, entry.link);
  };
  BERTH_TRY(make({}, selection.top));
  for (const SelectedEntry& it : selection.below) BERTH_TRY(make(it.path, it.entry));
  // Last, because every change inside a folder moves its time.
  for (const SelectedEntry& it : selection.below)
    BERTH_TRY(apply_attributes(holder.get(), path_in(top, it.path), it.entry.attributes));
  return apply_attributes(holder.get(), top, selection.top.attributes);
}

}  // namespace berth::build
