// SPDX-License-Identifier: Apache-2.0
#include "core/build/new_layer.hpp"

#include <set>

#include "core/build/dockerfile/file_mode.hpp"
#include "internal/tar/tar_reader.hpp"
#include "support/rooted.hpp"
#include "support/tar_writer.hpp"
#include "support/text.hpp"
#include "support/users.hpp"

namespace berth::build {
namespace {

Attributes clamped(Attributes attributes, std::optional<int64_t> epoch) {
  attributes.modified = {std::min<int64_t>(attributes.modified.tv_sec, epoch.value_or(INT64_MAX)), 0};
  return attributes;
}

Result<std::string> text_in(const FileTree& tree, const std::string& path) {
  const auto entry = BERTH_TRY(follow(tree, path)).entry;
  return entry && entry->is_file() ? read_file(entry->file) : std::string();
}

}  // namespace

Result<FileOwner> find_owner(const FileTree& tree, const std::string& spec, Strings& unknown) {
  const auto [user, group] = cut(spec, ':');
  FileOwner owner;
  if (const auto number = parse_integer<uid_t>(user)) {
    owner = {*number, *number};
  } else if (const auto found = resolve_user(user, BERTH_TRY(text_in(tree, "etc/passwd")), {})) {
    owner = {found->uid, found->gid};
  } else if (user != "root") {
    unknown.emplace_back(user);
  }
  if (group.value_or("").empty()) return owner;
  const auto found = resolve_user(cat("0:", *group), {}, BERTH_TRY(text_in(tree, "etc/group")));
  if (!found && group != "root") unknown.emplace_back(*group);
  return FileOwner{owner.uid, found ? found->gid : 0};
}

Result<std::optional<FileEntry>> NewLayer::find(const std::string& path) const {
  const auto own = entries_.find(path);
  return own != entries_.end() ? std::optional(own->second) : lower_.find(path);
}

Result<Strings> NewLayer::list(const std::string& folder) const {
  const Strings lower = BERTH_TRY(lower_.list(folder));
  std::set<std::string> names(lower.begin(), lower.end());
  for (const auto& [path, entry] : entries_)
    if (folder_above(path) == folder) names.insert(base_name(path));
  return Strings(names.begin(), names.end());
}

// With the folders above it, as an engine could otherwise give them its own modes.
Result<> NewLayer::add(const std::string& path, FileEntry entry) {
  if (path.size() >= PATH_MAX) return invalid("the path that begins ", quote(path.substr(0, 100)), " is too long");
  for (std::string above = folder_above(path); !above.empty() && !entries_.contains(above); above = folder_above(above))
    entries_[above] = BERTH_TRY(lower_.find(above)).value_or(FileEntry{{S_IFDIR | 0755}});
  entries_[path] = std::move(entry);
  return {};
}

Result<std::string> NewLayer::make_folder(const std::string& path, timespec time) {
  FoundPath found = BERTH_TRY(follow(*this, path));
  if (found.entry && !found.entry->is_folder()) return invalid(quote('/' + found.path), " is not a folder");
  if (found.entry) return found.path;
  BERTH_TRY(make_folder(folder_above(found.path), time));
  const FileOwner owner = owner_.value_or(FileOwner{});
  BERTH_TRY(add(found.path, {{S_IFDIR | 0755, owner.uid, owner.gid, 0, time}}));
  return found.path;
}

Result<> NewLayer::put(const std::string& path, FileEntry entry, bool is_unpacked) {
  const auto old = BERTH_TRY(find(path));
  if (old && old->is_folder() != entry.is_folder()) {
    if (!is_unpacked)
      return invalid(quote('/' + path),
                     old->is_folder() ? " is a folder, which a file" : " is not a folder, so a folder",
                     " cannot replace", old->is_folder() ? "" : " it");
    entries_.erase(entries_.lower_bound(path + '/'), entries_.lower_bound(path + static_cast<char>('/' + 1)));
  }
  if (owner_) std::tie(entry.attributes.uid, entry.attributes.gid) = std::tie(owner_->uid, owner_->gid);
  if (!mode_.empty() && !is_unpacked && !entry.is_link())
    entry.attributes.mode = BERTH_TRY(change_mode(entry.attributes.mode, mode_));
  return add(path, std::move(entry));
}

Result<> NewLayer::place(const Selection& selection, const std::string& destination) {
  const timespec time = selection.top.attributes.modified;
  if (!selection.top.is_folder()) {
    if (destination.ends_with('/')) BERTH_TRY(make_folder(destination, time));
    const FoundPath found = BERTH_TRY(follow(*this, destination));
    if (found.entry && found.entry->is_folder()) return put(path_in(found.path, selection.name), selection.top, false);
    BERTH_TRY(make_folder(folder_above(found.path), time));
    return put(found.path, selection.top, false);
  }
  StringMap folders;
  folders[""] = BERTH_TRY(make_folder(destination, time));
  for (const auto& [below, entry, is_implied] : selection.below) {
    std::string path = path_in(folders.at(folder_above(below)), base_name(below));
    if (is_implied && (selection.is_unpacked || BERTH_TRY(find(path)))) {
      path = BERTH_TRY(make_folder(path, time));
    } else {
      BERTH_TRY(put(path, entry, selection.is_unpacked));
    }
    if (entry.is_folder()) folders[below] = std::move(path);
  }
  return {};
}

Result<> NewLayer::write(std::optional<int64_t> epoch, const PieceSink& send) const {
  TarWriter tar(send);
  StringMap first_links;
  for (const auto& [path, entry] : entries_) {
    const Attributes attributes = clamped(entry.attributes, epoch);
    const std::string& first = entry.identity.empty() ? path : first_links.emplace(entry.identity, path).first->second;
    const Fd file = entry.size > 0 && first == path ? BERTH_TRY(open_file(entry.file, O_RDONLY | O_NOFOLLOW)) : Fd();
    BERTH_TRY(tar.add(path, attributes, file.get(), first == path ? entry.link : first));
  }
  return tar.finish();
}

Result<> clamp_times(Reader& tar, int64_t epoch, const PieceSink& send) {
  TarReader from(tar);
  TarWriter to(send);
  while (const auto entry = BERTH_TRY(from.next())) {
    Attributes attributes = clamped(entry->attributes, epoch);
    if (entry->hardlink) attributes.mode = S_IFREG | (attributes.mode & 07777);
    BERTH_TRY(S_ISREG(attributes.mode) && !entry->hardlink
                  ? to.add(entry->path, attributes, from, entry->size)
                  : to.add(entry->path, attributes, -1, entry->hardlink.value_or(entry->symlink)));
  }
  return to.finish();
}

}  // namespace berth::build
