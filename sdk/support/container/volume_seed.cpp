// SPDX-License-Identifier: Apache-2.0
#include "support/container/volume_seed.hpp"

#include <sys/file.h>

#include "internal/tree_copy.hpp"
#include "support/files.hpp"
#include "support/rooted.hpp"

namespace berth::container {
namespace {

/// While the copy is unfinished, `folder` has a file named `mark`. `content` is relative to `folder`.
Result<> seed(const std::string& folder, const char* content, const char* mark, const std::string& image_root,
              const std::string& target) {
  const Fd image = BERTH_TRY(open_file(image_root, O_PATH | O_DIRECTORY));
  const auto source = open_in_root(image.get(), target, O_PATH | O_DIRECTORY);
  if (!source) return {};
  const Fd lock = BERTH_TRY(open_file(folder, O_RDONLY | O_DIRECTORY));
  const Fd filled = BERTH_TRY(open_at(lock.get(), content, O_PATH | O_DIRECTORY));
  const std::string unfinished = cat(folder, '/', mark);
  const auto has_data = [&]() -> Result<bool> {
    return !BERTH_TRY(list_folder(filled.get())).empty() && !exists(unfinished);
  };
  // Before the lock too, which a workload that has this folder may hold for its own ends.
  if (BERTH_TRY(has_data())) return {};
  if (::flock(lock.get(), LOCK_EX) != 0) return cannot("lock the volume");
  if (BERTH_TRY(has_data())) return {};
  if (BERTH_TRY(list_folder(source->get())).empty()) return copy_tree(source->get(), filled.get());

  if (::mknodat(lock.get(), mark, S_IFREG | 0600, 0) != 0 && errno != EEXIST) return cannot("write to the volume");
  BERTH_TRY(sync_folder(folder));
  BERTH_TRY(copy_tree(source->get(), filled.get()));
  if (::syncfs(lock.get()) != 0) return cannot("sync the volume");
  BERTH_TRY(remove_tree(lock.get(), mark));
  // If the mark came back after a power cut, the image's files would replace the workload's.
  return sync_folder(folder);
}

}  // namespace

Result<> seed_volume(const std::string& folder, const std::string& image_root, const std::string& target) {
  return seed(folder, volume_content, "seeding", image_root, target);
}

Result<> seed_folder(const std::string& folder, const std::string& image_root, const std::string& target) {
  if (!open_file(folder, O_PATH | O_DIRECTORY)) return {};
  return seed(folder, ".", ".berth-seeding", image_root, target);
}

}  // namespace berth::container
