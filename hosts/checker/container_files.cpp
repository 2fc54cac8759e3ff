// SPDX-License-Identifier: Apache-2.0
#include "hosts/checker/container_files.hpp"

#include "internal/tar/tar_reader.hpp"
#include "support/files.hpp"
#include "support/tar_writer.hpp"

namespace berth::checker {

Result<Fd> tar_of(const TarItems& items) {
  std::string bytes;
  TarWriter tar([&bytes](std::string_view piece) {
    bytes += piece;
    return Result<>();
  });
  for (const TarItem& item : items) {
    const bool is_file = S_ISREG(item.attributes.mode) && !item.is_hard_link;
    const Fd file = is_file ? BERTH_TRY(memory_file(item.content)) : Fd();
    BERTH_TRY(tar.add(item.path, item.attributes, file.get(), is_file ? "" : item.content));
  }
  BERTH_TRY(tar.finish());
  return memory_file(bytes);
}

Result<TarItems> items_in(int tar) {
  ::lseek(tar, 0, SEEK_SET);
  TarReader reader(tar);
  TarItems items;
  while (const auto entry = BERTH_TRY(reader.next())) {
    const Fd file = BERTH_TRY(memory_file({}));
    BERTH_TRY(reader.extract(file.get(), entry->size));
    const std::string content = BERTH_TRY(FileReader(file.get(), 0, entry->size).rest(SIZE_MAX));
    if (!entry->path.empty()) {
      items.push_back({entry->path, entry->hardlink.value_or(entry->symlink + content), entry->attributes,
                       entry->hardlink.has_value()});
    }
  }
  return items;
}

std::string outline(const TarItems& items) {
  Strings lines;
  for (const TarItem& item : items)
    lines.push_back(item.path + (S_ISDIR(item.attributes.mode) ? "/" : '=' + item.content));
  std::ranges::sort(lines);
  return join(lines, " ");
}

Result<RootAccess> ContainerFiles::access() {
  static std::atomic<int> made = 0;
  const bool is_listed = BERTH_TRY(instance_.look()).has_value();
  RootAccess access{instance_.request, is_listed ? instance_.request.id : ""};
  access.container.id += cat("-files-", ++made);
  access.container.streams.reset();
  access.container.network.reset();
  return access;
}

Result<FileStatus> ContainerFiles::stat(const std::string& path) {
  return rig_.call(operations::root_stat, {BERTH_TRY(access()), path});
}

Result<TarItems> ContainerFiles::read(const std::string& path, const std::string& name, bool without_mounts) {
  const SharedFd tar = BERTH_TRY(memory_file({}));
  BERTH_TRY(rig_.call(operations::root_read, {{BERTH_TRY(access()), path}, tar, name, without_mounts}));
  return items_in(tar.get());
}

Result<> ContainerFiles::write(const std::string& folder, const TarItems& items,
                               const std::function<void(RootWrite&)>& change) {
  RootWrite request{{BERTH_TRY(access()), folder}};
  request.tar = BERTH_TRY(tar_of(items));
  if (change) change(request);
  BERTH_TRY(rig_.call(operations::root_write, request));
  return {};
}

Result<std::string> ContainerFiles::changes() {
  auto changes = BERTH_TRY(rig_.call(operations::root_changes, BERTH_TRY(access()))).changes;
  for (auto change = changes.begin(); change != changes.end(); ++change) {
    BERTH_TRY(
        expect(std::ranges::find(change, changes.end(), parent_of(change->path), &RootChange::path) == changes.end(),
               change->path, " comes before its folder"));
  }
  std::ranges::sort(changes, {}, &RootChange::path);
  Strings lines;
  for (const RootChange& change : changes) lines.push_back("CAD"[static_cast<int>(change.kind)] + change.path);
  return join(lines, " ");
}

Result<TarItems> ContainerFiles::diff() {
  const SharedFd tar = BERTH_TRY(memory_file({}));
  BERTH_TRY(rig_.call(operations::root_diff, {BERTH_TRY(access()), tar}));
  return items_in(tar.get());
}

}  // namespace berth::checker
