#include "support/container/volume_seed.hpp"

#include <sys/file.h>

#include "support/container/plan.hpp"
#include "support/files.hpp"
#include "support/rooted.hpp"
#include "support/tree_copy.hpp"

namespace berth::container {

Result<> seed_volume(const std::string& folder, const std::string& image_root, const std::string& target) {
  const Fd image = BERTH_TRY(open_file(image_root, O_PATH | O_DIRECTORY));
  const auto source = open_in_root(image.get(), target, O_PATH | O_DIRECTORY);
  if (!source) return {};
  const Fd lock = BERTH_TRY(open_file(folder, O_RDONLY | O_DIRECTORY));
  if (::flock(lock.get(), LOCK_EX) != 0) return cannot("lock ", folder);
  const Fd content = BERTH_TRY(open_at(lock.get(), volume_content, O_PATH | O_DIRECTORY));
  const std::string unfinished = folder + "/seeding";
  if (!exists(unfinished) && !BERTH_TRY(list_folder(content.get())).empty()) return {};
  if (BERTH_TRY(list_folder(source->get())).empty()) return copy_tree(source->get(), content.get());

  BERTH_TRY(write_file(unfinished, {}));
  BERTH_TRY(sync_folder(folder));
  BERTH_TRY(copy_tree(source->get(), content.get()));
  if (::syncfs(lock.get()) != 0) return cannot("sync ", folder);
  BERTH_TRY(remove_tree(unfinished));
  // If the mark came back after a power cut, the image's files would replace the workload's.
  return sync_folder(folder);
}

}  // namespace berth::container
