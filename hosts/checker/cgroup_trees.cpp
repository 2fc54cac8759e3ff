// SPDX-License-Identifier: Apache-2.0
#include "hosts/checker/cgroup_trees.hpp"

#include <filesystem>

#include "hosts/checker/machine.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::checker {
namespace {

/// Any of them may vanish meanwhile.
void add_folders_below(const std::string& folder, std::set<std::string>& found) {
  std::error_code gone;
  for (std::filesystem::directory_iterator entry(folder, gone); entry != decltype(entry)(); entry.increment(gone)) {
    if (entry->is_directory(gone)) add_folders_below(*found.insert(entry->path()).first, found);
  }
}

}  // namespace

CgroupTrees::CgroupTrees() {
  Strings candidates = found_ ? found_->all_roots() : Strings{};
  for (const std::string& point : mounts_in("/sys/fs/cgroup")) candidates.push_back(point);
  for (const std::string& root : candidates) {
    if (struct stat status{}; ::stat((root + "/cgroup.procs").c_str(), &status) == 0)
      roots_.emplace(status.st_dev, root);
  }
}

std::set<std::string> CgroupTrees::folders() const {
  std::set<std::string> found;
  for (const auto& [device, root] : roots_) add_folders_below(root, found);
  return found;
}

void CgroupTrees::remove_named(const std::string& part) const {
  const std::set<std::string> all = folders();
  std::for_each(all.rbegin(), all.rend(), [&part](const std::string& folder) {
    if (folder.find(part) != std::string::npos) ::rmdir(folder.c_str());
  });
}

std::vector<pid_t> members_of_cgroup(const std::string& folder) {
  std::vector<pid_t> members;
  for (const std::string& pid : words(read_file(folder + "/cgroup.procs").value_or("")))
    members.push_back(parse_integer<pid_t>(pid).value_or(0));
  return members;
}

}  // namespace berth::checker
