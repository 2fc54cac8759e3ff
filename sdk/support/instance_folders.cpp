#include "support/instance_folders.hpp"

#include <ctime>

#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

/// The ABI asks backends to remember a destroyed id for a day, which is far beyond any call's deadline.
constexpr int64_t tombstone_seconds = int64_t{24} * 3600;
constexpr size_t removals_between_sweeps = 4096;

Result<> check_id(const std::string& id) {
  return is_instance_id(id) ? Result<>() : invalid(quote(id), " is not an instance id");
}

}  // namespace

bool is_instance_id(std::string_view text) {
  return text.size() <= 64 && consists_of(text, "abcdefghijklmnopqrstuvwxyz0123456789-");
}

Result<> InstanceFolders::open() {
  for (const std::string& folder : {root_, folder_of(""), tombstone_of("")}) BERTH_TRY(make_folders(folder));
  forget_old_tombstones();
  return {};
}

Result<Strings> InstanceFolders::ids() const { return list_folder(folder_of("")); }

bool InstanceFolders::is_spent(const std::string& id) const { return exists(tombstone_of(id)); }

Result<bool> InstanceFolders::claim(const std::string& id) const {
  BERTH_TRY(check_id(id));
  if (is_spent(id)) return false;
  if (::mkdir(folder_of(id).c_str(), 0700) == 0) return true;
  if (errno == EEXIST) return false;
  return cannot("make ", folder_of(id));
}

Result<> InstanceFolders::spend(const std::string& id) const {
  BERTH_TRY(check_id(id));
  // A short link takes no disk block.
  if (::symlink("-", tombstone_of(id).c_str()) != 0 && errno != EEXIST) return cannot("make ", tombstone_of(id));
  return {};
}

Result<> InstanceFolders::remove(const std::string& id) {
  BERTH_TRY(check_id(id));
  const bool has_tombstone = static_cast<bool>(spend(id));
  BERTH_TRY(remove_tree(folder_of(id)));
  if (!has_tombstone) BERTH_TRY(spend(id));  // The disk was full, and may not be now.
  if (++removals_ % removals_between_sweeps == 0) forget_old_tombstones();
  return {};
}

void InstanceFolders::forget_old_tombstones() const {
  for (const std::string& id : list_folder(tombstone_of("")).value_or({})) {
    struct stat status {};
    if (::lstat(tombstone_of(id).c_str(), &status) == 0 && std::time(nullptr) - status.st_mtime > tombstone_seconds)
      ::unlink(tombstone_of(id).c_str());
  }
}

}  // namespace berth
