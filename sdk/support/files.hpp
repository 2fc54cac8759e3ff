// SPDX-License-Identifier: Apache-2.0
// Files and folders, with errors that name the path. Every descriptor is close-on-exec.
#pragma once

#include <sys/stat.h>

#include <berth/fd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace berth {

Result<Fd> open_at(int folder, const std::string& path, int flags, mode_t mode = 0600);
inline Result<Fd> open_file(const std::string& path, int flags, mode_t mode = 0600) {
  return open_at(AT_FDCWD, path, flags, mode);
}

/// Fails past `limit` bytes.
Result<std::string> read_all(int fd, size_t limit);
Result<std::string> read_file(const std::string& path, size_t limit = size_t{16} << 20);
/// Waits, if `fd` does not block.
Result<> write_all(int fd, std::string_view data, const Deadline& deadline = {});
Result<> write_file(const std::string& path, std::string_view data, mode_t mode = 0600);
/// Writes to an existing file of the kernel's, as under /proc or /sys.
Result<> write_setting(const std::string& path, std::string_view value);

/// A nameless file that never reaches the disk, positioned at its start.
Result<Fd> memory_file(std::string_view data);

bool exists(const std::string& path);
/// Succeeds if it is there already. Makes its parents too.
Result<> make_folders(const std::string& path, mode_t mode = 0700);
/// Sorted, without "." and "..".
Result<std::vector<std::string>> list_folder(int folder);
Result<std::vector<std::string>> list_folder(const std::string& path);
Result<std::string> read_link(int folder, const std::string& name);
Result<std::string> real_path(const std::string& path);
Result<> rename_file(const std::string& from, const std::string& to);
Result<> sync_folder(const std::string& path);

/// Removes a file or a tree of any depth, following no link. Succeeds if there is none.
Result<> remove_tree(int folder, const std::string& name);
inline Result<> remove_tree(const std::string& path) { return remove_tree(AT_FDCWD, path); }

std::string parent_of(std::string_view path);
std::string base_name(std::string_view path);
/// A short path to `name` in an open folder.
std::string path_through(int folder, std::string_view name = ".");

struct Pipe {
  Fd read, write;
};
Result<Pipe> make_pipe();
void set_nonblocking(int fd);

/// A descriptor that is readable once it has been raised.
class Flag {
 public:
  static Result<Flag> create();
  void raise() const;
  void lower() const;
  [[nodiscard]] int fd() const { return fd_.get(); }

 private:
  SharedFd fd_;
};

}  // namespace berth
