// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/build/selection.hpp"

namespace berth::build {

struct FileOwner {
  uid_t uid = 0;
  gid_t gid = 0;
};

/// For USER or USER:GROUP, by name or number, from a tree's own files. A number alone is the group's too. As on Docker,
/// a name that is not there stands for root, and it is added to `unknown`.
Result<FileOwner> find_owner(const FileTree& tree, const std::string& spec, Strings& unknown);

/// The layer that COPY, ADD or WORKDIR makes. As a tree, it is what will then show.
class NewLayer : public FileTree {
 public:
  /// The folders that it makes get `owner`. So do the files, if there is one, and they get `mode`, as chmod takes it.
  NewLayer(const FileTree& lower, std::optional<FileOwner> owner, std::string mode)
      : lower_(lower), owner_(owner), mode_(std::move(mode)) {}

  [[nodiscard]] Result<std::optional<FileEntry>> find(const std::string& path) const override;
  [[nodiscard]] Result<Strings> list(const std::string& folder) const override;

  /// With those above it. Returns where it is, once links are followed.
  Result<std::string> make_folder(const std::string& path, timespec time);
  /// The destination is absolute, and ends with a slash if it must be a folder.
  Result<> place(const Selection& selection, const std::string& destination);

  [[nodiscard]] bool is_empty() const { return entries_.empty(); }
  /// No time in the tar is later than `epoch`.
  Result<> write(std::optional<int64_t> epoch, const PieceSink& send) const;

 private:
  Result<> put(const std::string& path, FileEntry entry, bool is_unpacked);
  Result<> add(const std::string& path, FileEntry entry);

  const FileTree& lower_;
  std::optional<FileOwner> owner_;
  std::string mode_;
  std::map<std::string, FileEntry> entries_;
};

/// Copies a tar, with no time in it later than `epoch`.
Result<> clamp_times(Reader& tar, int64_t epoch, const PieceSink& send);

}  // namespace berth::build
