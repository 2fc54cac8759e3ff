// SPDX-License-Identifier: Apache-2.0
// The part of a context that a build reads, as its client describes it and as the daemon remembers it.
//
// A listing is a row of fields, each of which ends with a zero byte, since a file's name may be any other bytes. An
// entry has its path, mode, device, seconds and nanoseconds of its time, size, link, identity, stamp and digest, the
// number of its extended attributes, and then the name and the base64 of each. Entries are in the order of their paths.
#pragma once

#include "core/build/context/file_tree.hpp"
#include "support/reader.hpp"

namespace berth::build {

/// What those paths and patterns lead to, with all that it holds, and every folder and link on the way there.
Result<ListedTree> gather(const FileTree& tree, const Strings& patterns);

Result<> write_listing(const ListedTree& tree, const PieceSink& send);
/// It trusts nothing of what it reads. No entry has a `file`.
Result<ListedTree> read_listing(Reader& listing);

/// Sends the contents of the files at those places among the entries, and fails if one no longer has its size.
Result<> send_files(const ListedTree& tree, const std::vector<int64_t>& places, const PieceSink& send);

}  // namespace berth::build
