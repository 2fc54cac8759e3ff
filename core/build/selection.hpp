// SPDX-License-Identifier: Apache-2.0
// The files that a step takes from its source, before anything is known of where they go.
#pragma once

#include <set>

#include "core/base/digest.hpp"
#include "core/build/context/file_tree.hpp"
#include "core/build/context/scratch_folder.hpp"

namespace berth::build {

struct SelectedEntry {
  std::string path;
  FileEntry entry;
  bool is_implied = false;  ///< A folder that is there only for what it holds. One that exists serves as well.
};

/// One file, or what one folder holds.
struct Selection {
  std::string name;
  FileEntry top;
  std::vector<SelectedEntry> below;  ///< Each folder comes before its content.
  bool may_unpack = false;
  bool is_unpacked = false;  ///< It replaces whatever is in its way, and keeps its modes.
};

/// What a path leads to. Fails with Status::not_found.
Result<Selection> select_path(const FileTree& tree, const std::string& path, const PathFilter& filter = {});
/// One for each match. A wildcard may match nothing.
Result<std::vector<Selection>> select_matches(const FileTree& tree, const std::string& pattern,
                                              const PathFilter& filter);
/// As COPY --parents does: the matches with the folders above them, up to the root or to a `/./` in the pattern.
Result<Selection> select_with_parents(const FileTree& tree, const std::string& pattern, const PathFilter& filter);

/// Fills an empty folder from a tar, plain or compressed. Returns the folders that it implies and does not list.
Result<std::set<std::string>> unpack_into(const std::string& folder, Reader& archive, int64_t most_bytes);
/// What the file holds, if it is a tar, plain or compressed. Otherwise nothing.
Result<std::optional<Selection>> unpack_archive(const FileEntry& file, ScratchFolder& scratch, int64_t most_bytes);

/// Adds all of it but its times.
Result<> add_to_digest(Digester& digester, const Selection& selection);

/// Makes a copy of it at a path of this machine.
Result<> copy_out(const Selection& selection, const std::string& path);

}  // namespace berth::build
