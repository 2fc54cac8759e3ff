// SPDX-License-Identifier: Apache-2.0
// Files that a build reads: a context, an image's layers, or what was fetched. Paths are relative to the tree's root,
// as clean_path() gives them, and no link leads out of it.
#pragma once

#include <berth/fd.hpp>
#include <functional>

#include "core/build/context/patterns.hpp"
#include "support/attributes.hpp"

namespace berth::build {

struct FileEntry {
  Attributes attributes;
  int64_t size = 0;
  std::string link;      ///< A symbolic link's text.
  std::string identity;  ///< The same for hard links to one file. Empty if it has no other.
  std::string file;      ///< Where a regular file's content is on this machine.
  std::string digest;    ///< Of that content, if it is known without reading.
  std::string stamp;     ///< It changes whenever the content does. Empty if that cannot be promised.

  [[nodiscard]] bool is_folder() const { return S_ISDIR(attributes.mode); }
  [[nodiscard]] bool is_link() const { return S_ISLNK(attributes.mode); }
  [[nodiscard]] bool is_file() const { return S_ISREG(attributes.mode); }
};

/// What is at that path of this machine, following no link at its end.
Result<std::optional<FileEntry>> read_entry(const std::string& file);

/// Any thread. A path that it is given has no link before its last name, and leads through folders that it has.
class FileTree {
 public:
  virtual ~FileTree() = default;
  [[nodiscard]] virtual Result<std::optional<FileEntry>> find(const std::string& path) const = 0;
  /// Sorted. It may have names that find() then lacks.
  [[nodiscard]] virtual Result<Strings> list(const std::string& folder) const = 0;
};

std::string path_in(std::string_view folder, std::string_view name);
/// The folder that holds it. That of the root is the root.
std::string folder_above(std::string_view path);

struct FoundPath {
  std::string path;
  std::optional<FileEntry> entry;
};
/// Where any path leads once all its links are followed, as if the tree were /, whether or not anything is there.
Result<FoundPath> follow(const FileTree& tree, std::string_view path);

/// The paths that match a pattern, name by name, and with `any_depth` where it has `**`. One with no wildcard matches
/// itself. Their links are not followed.
Result<Strings> expand_pattern(const FileTree& tree, const std::string& pattern, bool any_depth);

using EntrySink = std::function<Result<>(const std::string& path, FileEntry entry)>;
/// All that a folder holds, by paths relative to it, and each folder before its content. The filter sees those paths
/// after `prefix`. A folder that it leaves out still comes if something in it does.
Result<> walk(const FileTree& tree, const std::string& folder, const PathFilter& filter, const std::string& prefix,
              const EntrySink& take);

/// Files by their paths, with every folder above each. It has a root.
class ListedTree : public FileTree {
 public:
  ListedTree();
  [[nodiscard]] Result<std::optional<FileEntry>> find(const std::string& path) const override;
  [[nodiscard]] Result<Strings> list(const std::string& folder) const override;

  std::map<std::string, FileEntry> entries;
};

}  // namespace berth::build
