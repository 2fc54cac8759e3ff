// SPDX-License-Identifier: Apache-2.0
#include "internal/container/root_changes.hpp"

#include <sys/xattr.h>

#include <set>

#include "internal/container/mount_options.hpp"
#include "internal/tree_copy.hpp"
#include "support/container/oci_bundle.hpp"
#include "support/files.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::container {
namespace {

constexpr int subfolder_flags = O_PATH | O_DIRECTORY | O_NOFOLLOW;

std::optional<struct stat> status_in(int folder, const std::string& name) {
  struct stat status {};
  if (folder < 0 || ::fstatat(folder, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return std::nullopt;
  return status;
}

bool is_whiteout(const struct stat& status) { return S_ISCHR(status.st_mode) && status.st_rdev == 0; }

/// Whether a folder has the owner and mode of the image's, or else those with which a backend makes one.
bool is_untouched(const struct stat& folder, const std::optional<struct stat>& before) {
  if (!before) return folder.st_mode == (S_IFDIR | 0755) && folder.st_uid == 0;
  return folder.st_mode == before->st_mode && folder.st_uid == before->st_uid && folder.st_gid == before->st_gid;
}

class ChangeFinder {
 public:
  ChangeFinder(const Strings& ignored, const ChangeSink& take)
      : ignored_(ignored.begin(), ignored.end()), take_(take) {}

  /// `image` is -1 where it has no such folder. In an `opaque` one, what the layer lacks has been deleted.
  Result<> compare_folder(int upper, int image, const std::string& path, bool opaque) {
    if (path.size() > PATH_MAX)
      return invalid("the path that begins ", quote(path.substr(0, 100)), " is longer than ", PATH_MAX, " bytes");
    const auto listed = list_folder(upper);
    if (!listed) return listed.error().system_code == ENOENT ? Result<>() : listed.error();
    std::set<std::string> names(listed->begin(), listed->end());
    if (opaque && image >= 0) {
      for (std::string& name : BERTH_TRY(list_folder(image))) names.insert(std::move(name));
    }
    for (const std::string& name : names) BERTH_TRY(compare(upper, image, name, cat(path, '/', name), opaque));
    return {};
  }

 private:
  Result<> compare(int upper, int image, const std::string& name, const std::string& path, bool opaque) {
    if (ignored_.contains(path)) return {};
    const auto now = status_in(upper, name);
    const auto before = status_in(image, name);
    if (!now || is_whiteout(*now))
      return before && (now || opaque) ? report({path, ChangeKind::deleted}, upper) : Result<>();
    const RootChange change{path, before ? ChangeKind::modified : ChangeKind::added,
                            S_ISREG(now->st_mode) ? now->st_size : 0};
    if (!S_ISDIR(now->st_mode)) return report(change, upper);

    const auto folder = open_at(upper, name, subfolder_flags);
    if (!folder) return contains(std::array{ENOENT, ENOTDIR}, folder.error().system_code) ? Result<>() : folder.error();
    const Fd lower = before && S_ISDIR(before->st_mode) ? BERTH_TRY(open_at(image, name, subfolder_flags)) : Fd();
    char mark = 0;
    const bool hides =
        opaque || (::getxattr(path_through(folder->get()).c_str(), opaque_xattr, &mark, 1) == 1 && mark == 'y');
    const auto below = ignored_.lower_bound(path + '/');
    const bool may_be_ours = below != ignored_.end() && below->starts_with(path + '/') && is_untouched(*now, before);
    if (may_be_ours) {
      unreported_.emplace_back(change, upper);
    } else {
      BERTH_TRY(report(change, upper));
    }
    BERTH_TRY(compare_folder(folder->get(), lower.get(), path, hides));
    if (may_be_ours && !unreported_.empty()) unreported_.pop_back();
    return {};
  }

  Result<> report(const RootChange& change, int upper) {
    for (const auto& [folder, holder] : std::exchange(unreported_, {})) BERTH_TRY(take_(folder, holder));
    return take_(change, upper);
  }

  std::set<std::string> ignored_;
  const ChangeSink& take_;
  /// The folders above this place that count as changed only if something in them does.
  std::vector<std::pair<RootChange, int>> unreported_;
};

}  // namespace

std::string whiteout_of(const std::string& path) { return clean_path(cat(parent_of(path), "/.wh.", base_name(path))); }

Result<std::string> link_in_root(int root, const std::string& path) {
  return read_link(BERTH_TRY(open_in_root(root, path, O_PATH | O_NOFOLLOW)).get(), "");
}

std::string follow_links(const std::string& path,
                         const std::function<Result<std::string>(const std::string&)>& link_at) {
  constexpr int max_links = 40;  // As the kernel's own path walk.
  std::string here;
  std::string left = path;
  for (int links = 0; !left.empty();) {
    const auto [step, rest] = cut(left, '/');
    std::string next = clean_path(cat(here, '/', step));
    left = std::string(rest.value_or(""));
    const auto target = links < max_links ? link_at(next) : Error{};
    if (target) {
      ++links;
      left = cat(*target, '/', left);
      if (target->starts_with('/')) here.clear();
    } else {
      here = std::move(next);
    }
  }
  return '/' + here;
}

Strings mount_points(const Sandbox& sandbox) {
  Strings paths;
  const auto add_targets = [&paths](const auto& mounts) {
    for (const auto& mount : mounts) paths.push_back(mount.target);
  };
  add_targets(all_binds(sandbox));
  add_targets(sandbox.volumes);
  add_targets(sandbox.tmpfs);
  add_targets(sandbox.files);
  add_targets(sandbox.devices);
  return paths;
}

Strings backend_paths(const StartRequest& container, bool has_run, int upper, int image) {
  const auto link_at = [upper, image](const std::string& path) {
    return link_in_root(open_in_root(upper, path, O_PATH | O_NOFOLLOW) ? upper : image, path);
  };
  Strings paths = mount_points(container);
  for (std::string& path : paths) path = follow_links(path, link_at);
  if (!has_run) return paths;
  paths.insert(paths.end(), {"/dev", "/proc", "/sys", "/.dockerenv", oci_init_path});
  const std::string etc = follow_links("/etc", link_at);
  for (const char* name : {"hostname", "hosts", "resolv.conf", "mtab"}) paths.push_back(cat(etc, '/', name));
  return paths;
}

Result<> find_changes(int upper, int image, const Strings& ignored, const ChangeSink& take) {
  return ChangeFinder(ignored, take).compare_folder(upper, image, "", false);
}

}  // namespace berth::container
