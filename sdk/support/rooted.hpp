// SPDX-License-Identifier: Apache-2.0
// Paths inside a tree that someone else made. Whatever links it holds, none leads outside its root.
#pragma once

#include <sys/stat.h>

#include <berth/fd.hpp>
#include <functional>
#include <string>

namespace berth {

/// Without ".", ".." and repeated, leading or trailing slashes. The root is "".
std::string clean_path(std::string_view path);

Result<Fd> open_in_root(int root, const std::string& path, int flags, mode_t mode = 0);

/// Where an existing path leads, from the root and with no link in it.
Result<std::string> resolve_in_root(int root, const std::string& path);

/// Opens a folder as O_PATH, making whatever is missing with mode 0755, also behind a dangling link.
/// `made` is told each new folder's path with links resolved, and `resolved` is set to the last one's.
Result<Fd> make_folders_in_root(int root, const std::string& path,
                                const std::function<void(const std::string&)>& made = {},
                                std::string* resolved = nullptr);

/// Opens a file as O_PATH, making an empty one, and its parents, if it is missing.
Result<Fd> make_file_in_root(int root, const std::string& path);

/// Fails on anything but a regular file, which a reader could wait on for ever.
Result<std::string> read_file_in_root(int root, const std::string& path, size_t limit);

/// Makes the file and its parents if they are missing, and likewise refuses anything but a regular file.
Result<> write_file_in_root(int root, const std::string& path, std::string_view data, mode_t mode);

}  // namespace berth
