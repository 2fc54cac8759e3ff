// SPDX-License-Identifier: Apache-2.0
#include "support/instance_folders.hpp"

#include <ctime>
#include <map>

#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

/// The start of an id that was destroyed first may still be on its way. A day is far beyond any call's deadline.
constexpr int64_t tombstone_seconds = int64_t{24} * 3600;
/// The host never starts an id twice, so these only guard against its mistakes.
constexpr size_t claimed_ids_remembered = 500;
// What a tombstone links to.
constexpr const char* was_claimed = "-";
constexpr const char* was_not_claimed = "?";

Result<> check_id(const std::string& id) {
  return is_instance_id(id) ? Result<>() : invalid(quote(id), " is not an instance id");
}

}  // namespace

bool is_instance_id(std::string_view text) {
  return text.size() <= 64 && consists_of(text, "abcdefghijklmnopqrstuvwxyz0123456789-");
}

Result<> InstanceFolders::open() {
  for (const std::string& folder : {root_, folder_of(""), tombstone_of("")}) BERTH_TRY(make_folders(folder));
  std::multimap<std::time_t, std::string> by_age;
  for (const std::string& id : list_folder(tombstone_of("")).value_or({})) {
    if (struct stat status{}; ::lstat(tombstone_of(id).c_str(), &status) == 0) by_age.emplace(status.st_mtime, id);
  }
  const std::lock_guard lock(mutex_);
  for (const auto& [time, id] : by_age) {
    char mark = 0;
    const bool unclaimed = ::readlink(tombstone_of(id).c_str(), &mark, 1) == 1 && mark == *was_not_claimed;
    unclaimed ? (void)unclaimed_.emplace_back(time, id) : claimed_.push_back(id);
  }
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
  const bool claimed = exists(folder_of(id));
  // A short link takes no disk block.
  if (::symlink(claimed ? was_claimed : was_not_claimed, tombstone_of(id).c_str()) != 0)
    return errno == EEXIST ? Result<>() : cannot("make ", tombstone_of(id));
  const std::lock_guard lock(mutex_);
  claimed ? claimed_.push_back(id) : (void)unclaimed_.emplace_back(std::time(nullptr), id);
  forget_old_tombstones();
  return {};
}

Result<> InstanceFolders::remove(const std::string& id) const {
  BERTH_TRY(check_id(id));
  const bool has_tombstone = static_cast<bool>(spend(id));
  BERTH_TRY(remove_tree(folder_of(id)));
  if (!has_tombstone) BERTH_TRY(spend(id));  // The disk was full, and may not be now.
  return {};
}

void InstanceFolders::forget_old_tombstones() const {
  for (; claimed_.size() > claimed_ids_remembered; claimed_.pop_front())
    ::unlink(tombstone_of(claimed_.front()).c_str());
  for (; !unclaimed_.empty() && std::time(nullptr) - unclaimed_.front().first > tombstone_seconds;
       unclaimed_.pop_front())
    ::unlink(tombstone_of(unclaimed_.front().second).c_str());
}

}  // namespace berth
