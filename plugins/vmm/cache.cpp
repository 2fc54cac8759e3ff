// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/cache.hpp"

#include <cstdio>

#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::vmm {

Cache::Cache(std::string folder) : folder_(std::move(folder)) { (void)remove_tree(folder_ + "/.drafts"); }

Result<> Cache::publish(const std::string& temporary, const std::string& path) {
  if (::fsync(BERTH_TRY(open_file(temporary, O_RDONLY)).get()) != 0) return cannot("sync ", temporary);
  if (::renameat2(AT_FDCWD, temporary.c_str(), AT_FDCWD, path.c_str(), RENAME_NOREPLACE) != 0)
    return cannot("make ", path);
  return sync_folder(parent_of(path));
}

Result<Fd> Cache::open(const std::string& name, const Deadline& deadline,
                       const std::function<Result<>(const std::string&)>& make) {
  const std::string path = cat(folder_, '/', name);
  std::unique_lock lock(mutex_);
  while (contains(making_, name)) {
    lock.unlock();
    BERTH_TRY(deadline.pause(std::chrono::milliseconds(5)));
    lock.lock();
  }
  if (auto file = open_file(path, O_RDONLY)) return file;
  making_.push_back(name);
  lock.unlock();
  const std::string room = cat(folder_, "/.drafts/", name);
  auto made = [&]() -> Result<Fd> {
    BERTH_TRY(make_folders(room));
    BERTH_TRY(make(room + "/file"));
    BERTH_TRY(publish(room + "/file", path));
    return open_file(path, O_RDONLY);
  }();
  (void)remove_tree(room);
  lock.lock();
  std::erase(making_, name);
  return made;
}

void Cache::keep_only(const std::function<bool(const std::string&)>& wanted) const {
  for (const std::string& name : list_folder(folder_).value_or({})) {
    if (!name.starts_with('.') && !wanted(name)) (void)remove_tree(cat(folder_, '/', name));
  }
}

}  // namespace berth::vmm
