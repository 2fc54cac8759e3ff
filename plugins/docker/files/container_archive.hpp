// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/operations.hpp>

#include "internal/tar/tar_reader.hpp"
#include "plugins/docker/engine/engine.hpp"
#include "support/tar_writer.hpp"

namespace berth::docker {

/// Gives `take` each entry of a tar, with its content still to be read, until that returns false.
using EntrySink = std::function<Result<bool>(TarEntry& entry, Reader& content)>;
Result<> each_entry(Reader& tar, const EntrySink& take);
Result<> add_entry(TarWriter& tar, const TarEntry& entry, Reader& content);

/// One container's files, through the engine. That sees its binds and volumes, and no other mount.
class ContainerArchive {
 public:
  ContainerArchive(Engine& engine, const std::string& container, const Deadline& deadline)
      : engine_(engine), path_("/containers/" + container), deadline_(deadline) {}

  Result<FileStatus> stat(const std::string& path) const;
  /// Where a path leads, whether or not anything is there.
  std::string resolve(const std::string& path);
  /// The entries' paths are relative to `path`, so its own is empty.
  Result<> read(const std::string& path, const EntrySink& take) const;
  Result<> read_without_mounts(const EntrySink& take) const;
  /// Empty if there is no such plain file.
  Result<std::string> text_of(const std::string& path);
  Result<> write(const std::string& folder, bool keep_types, const std::function<Result<>(TarWriter&)>& fill) const;

  /// Without the mount points of `container`, and what the backend or the engine has added.
  Result<std::vector<RootChange>> changes(const StartRequest& container);
  /// As a layer has them.
  Result<> pack(const std::vector<RootChange>& changes, TarWriter& tar) const;

 private:
  Engine& engine_;
  std::string path_;
  Deadline deadline_;
  std::map<std::string, std::string> link_targets_;  ///< Empty for what is no link.
};

}  // namespace berth::docker
