// SPDX-License-Identifier: Apache-2.0
#include "core/build/context/file_tree.hpp"

#include <sys/xattr.h>

#include "support/files.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::build {
namespace {

constexpr const char* capability_xattr = "security.capability";
/// A file could change again within one tick of its file system's clock, and keep its times.
constexpr int64_t coarsest_tick_seconds = 2;

std::string without_escapes(std::string_view pattern) {
  std::string name;
  for (size_t at = 0; at < pattern.size(); ++at)
    name += pattern[at] == '\\' && at + 1 < pattern.size() ? pattern[++at] : pattern[at];
  return name;
}

/// Those among a folder's names that one part of a pattern stands for.
Result<Strings> names_matching(const FileTree& tree, const std::string& folder, const std::string& part) {
  Strings names;
  for (std::string& name : has_wildcard(part) ? BERTH_TRY(tree.list(folder)) : Strings{without_escapes(part)}) {
    if ((!has_wildcard(part) || matches_name(part, name)) && BERTH_TRY(tree.find(path_in(folder, name))))
      names.push_back(std::move(name));
  }
  return names;
}

Result<> add_folders_below(const FileTree& tree, const std::string& real, const std::string& shown, Strings& found) {
  return walk(tree, real, {}, {}, [&](const std::string& path, const FileEntry& entry) {
    if (entry.is_folder()) found.push_back(path_in(shown, path));
    return Result<>();
  });
}

class Walk {
 public:
  Walk(const FileTree& tree, const std::string& top, const PathFilter& filter, const std::string& prefix,
       const EntrySink& take)
      : tree_(tree), top_(top), filter_(filter), prefix_(prefix), take_(take) {}

  Result<> visit(const std::string& folder) {
    for (const std::string& name : BERTH_TRY(tree_.list(path_in(top_, folder)))) {
      const std::string path = path_in(folder, name);
      const bool is_excluded = filter_.excludes(path_in(prefix_, path));
      if (is_excluded && !filter_.may_admit_below(path_in(prefix_, path))) continue;
      auto entry = BERTH_TRY(tree_.find(path_in(top_, path)));
      if (!entry || (is_excluded && !entry->is_folder())) continue;
      const bool is_folder = entry->is_folder();
      waiting_.emplace_back(path, *std::move(entry));
      if (!is_excluded) {
        for (auto& [its_path, its_entry] : std::exchange(waiting_, {}))
          BERTH_TRY(take_(its_path, std::move(its_entry)));
      }
      if (is_folder) BERTH_TRY(visit(path));
      if (!waiting_.empty()) waiting_.pop_back();
    }
    return {};
  }

 private:
  const FileTree& tree_;
  const std::string& top_;
  const PathFilter& filter_;
  const std::string& prefix_;
  const EntrySink& take_;
  std::vector<std::pair<std::string, FileEntry>> waiting_;  ///< Folders that count only if something in them does.
};

}  // namespace

Result<std::optional<FileEntry>> read_entry(const std::string& file) {
  struct stat status {};
  if (::lstat(file.c_str(), &status) != 0) {
    if (errno == ENOENT || errno == ENOTDIR) return std::nullopt;
    return cannot("examine ", printable(file));
  }
  FileEntry entry{{status.st_mode, status.st_uid, status.st_gid, status.st_rdev, status.st_mtim}};
  if (entry.is_link()) entry.link = BERTH_TRY(read_link(AT_FDCWD, file));
  if (!entry.is_file()) return entry;
  entry.size = status.st_size;
  entry.file = file;
  // As on Docker, no other attribute is copied. Those say such things as where a file was downloaded from.
  std::array<char, 64> capabilities{};
  if (const ssize_t size = ::lgetxattr(file.c_str(), capability_xattr, capabilities.data(), capabilities.size());
      size > 0)
    entry.attributes.xattrs[capability_xattr].assign(capabilities.data(), size);
  if (status.st_nlink > 1) entry.identity = cat(status.st_dev, ':', status.st_ino);
  if (status.st_ctim.tv_sec + coarsest_tick_seconds < std::time(nullptr))
    entry.stamp = cat(status.st_ino, ' ', status.st_ctim.tv_sec, '.', status.st_ctim.tv_nsec);
  return entry;
}

std::string path_in(std::string_view folder, std::string_view name) {
  return cat(folder, folder.empty() || name.empty() ? "" : "/", name);
}

std::string folder_above(std::string_view path) {
  const size_t slash = path.rfind('/');
  return std::string(path.substr(0, slash == std::string::npos ? 0 : slash));
}

Result<FoundPath> follow(const FileTree& tree, std::string_view path) {
  constexpr int most_links = 40;  // As the kernel's own path walk.
  const auto root = BERTH_TRY(tree.find({}));
  FoundPath here{{}, root};
  std::string left(path);
  size_t missing = 0;  // How many of the last names lead to nothing.
  for (int links = 0; !left.empty();) {
    const std::string name(cut(left, '/').first);
    left.erase(0, name.size() + 1);
    if (name.empty() || name == ".") continue;
    const bool goes_up = name == "..";
    missing = goes_up                                 ? missing - std::min<size_t>(missing, 1)
              : here.entry && here.entry->is_folder() ? 0
                                                      : missing + 1;
    FoundPath next{goes_up ? folder_above(here.path) : path_in(here.path, name)};
    if (missing == 0) next.entry = BERTH_TRY(tree.find(next.path));
    if (!next.entry || !next.entry->is_link()) {
      here = std::move(next);
      continue;
    }
    if (++links > most_links) return invalid(quote(path), " leads through too many links");
    left = cat(next.entry->link, '/', left);
    if (left.starts_with('/')) here = {{}, root};
  }
  return here;
}

Result<Strings> expand_pattern(const FileTree& tree, const std::string& pattern, bool any_depth) {
  if (!has_wildcard(pattern)) return Strings{clean_path(without_escapes(pattern))};
  Strings paths{""};
  const Strings parts = split(clean_path(pattern), '/');
  for (const std::string& part : parts) {
    Strings next;
    for (const std::string& path : paths) {
      const FoundPath folder = BERTH_TRY(follow(tree, path));
      if (!folder.entry || !folder.entry->is_folder()) continue;
      if (any_depth && part == "**" && &part != &parts.back()) {
        next.push_back(path);
        BERTH_TRY(add_folders_below(tree, folder.path, path, next));
        continue;
      }
      for (const std::string& name : BERTH_TRY(names_matching(tree, folder.path, part)))
        next.push_back(path_in(path, name));
    }
    std::ranges::sort(next);
    next.erase(std::unique(next.begin(), next.end()), next.end());
    paths = std::move(next);
  }
  return paths;
}

Result<> walk(const FileTree& tree, const std::string& folder, const PathFilter& filter, const std::string& prefix,
              const EntrySink& take) {
  return Walk(tree, folder, filter, prefix, take).visit({});
}

ListedTree::ListedTree() { entries[""].attributes.mode = S_IFDIR | 0755; }

Result<std::optional<FileEntry>> ListedTree::find(const std::string& path) const {
  const auto found = entries.find(path);
  return found != entries.end() ? std::optional(found->second) : std::nullopt;
}

Result<Strings> ListedTree::list(const std::string& folder) const {
  const std::string prefix = folder.empty() ? "" : folder + '/';
  Strings names;
  for (auto it = entries.upper_bound(prefix); it != entries.end() && it->first.starts_with(prefix);) {
    const auto [name, below] = cut(std::string_view(it->first).substr(prefix.size()), '/');
    if (!below) names.emplace_back(name);
    it = below ? entries.lower_bound(cat(prefix, name, static_cast<char>('/' + 1))) : std::next(it);
  }
  return names;
}

}  // namespace berth::build
