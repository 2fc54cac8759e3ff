// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/build/context/file_tree.hpp"

namespace berth::build {

/// A folder of this machine, without what a filter leaves out, and without sockets.
class FolderTree : public FileTree {
 public:
  /// A context's files are root's, whoever has them here.
  enum class Owners { root, kept };

  FolderTree(std::string folder, Owners owners, PathFilter filter = {})
      : folder_(std::move(folder)), owners_(owners), filter_(std::move(filter)) {}

  [[nodiscard]] Result<std::optional<FileEntry>> find(const std::string& path) const override;
  [[nodiscard]] Result<Strings> list(const std::string& folder) const override;

 private:
  std::string folder_;
  Owners owners_;
  PathFilter filter_;
};

/// A context, without what its ignore file leaves out. That is `own_ignore_file` if there is one, or else its
/// .dockerignore.
Result<std::shared_ptr<const FileTree>> context_in(const std::string& folder, const std::string& own_ignore_file = {});

/// The name of a context's Dockerfile, where none was given.
std::string usual_dockerfile_in(const std::string& folder);

}  // namespace berth::build
