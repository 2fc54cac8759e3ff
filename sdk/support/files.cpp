// SPDX-License-Identifier: Apache-2.0
#include "support/files.hpp"

#include <dirent.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>

namespace berth {

Result<Fd> open_at(int folder, const std::string& path, int flags, mode_t mode) {
  Fd fd(::openat(folder, path.c_str(), flags | O_CLOEXEC, mode));
  if (!fd) return cannot("open ", path);
  return fd;
}

Result<std::string> read_all(int fd, size_t limit) {
  std::string data;
  std::array<char, 4096> buffer;
  for (;;) {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(fd, buffer.data(), buffer.size()));
    if (count < 0) return cannot("read");
    if (count == 0) return data;
    data.append(buffer.data(), count);
    if (data.size() > limit) return invalid("the file is larger than ", limit, " bytes");
  }
}

Result<std::string> read_file(const std::string& path, size_t limit) {
  return read_all(BERTH_TRY(open_file(path, O_RDONLY)).get(), limit).within(path);
}

Result<> write_all(int fd, std::string_view data, const Deadline& deadline) {
  while (!data.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(fd, data.data(), data.size()));
    if (count >= 0) {
      data.remove_prefix(count);
    } else if (errno == EAGAIN) {
      BERTH_TRY(deadline.wait(fd, POLLOUT));
    } else {
      return cannot("write");
    }
  }
  return {};
}

Result<> write_file(const std::string& path, std::string_view data, mode_t mode) {
  return write_all(BERTH_TRY(open_file(path, O_WRONLY | O_CREAT | O_TRUNC, mode)).get(), data).within(path);
}

Result<> write_setting(const std::string& path, std::string_view value) {
  const Fd fd = BERTH_TRY(open_file(path, O_WRONLY));
  if (::write(fd.get(), value.data(), value.size()) < 0) return cannot("set ", path, " to ", value);
  return {};
}

bool exists(const std::string& path) { return ::faccessat(AT_FDCWD, path.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0; }

Result<> make_folders(const std::string& path, mode_t mode) {
  if (::mkdir(path.c_str(), mode) == 0 || errno == EEXIST) return {};
  if (errno == ENOENT && parent_of(path) != path) {
    BERTH_TRY(make_folders(parent_of(path), 0755));
    if (::mkdir(path.c_str(), mode) == 0 || errno == EEXIST) return {};
  }
  return cannot("make the folder ", path);
}

Result<std::vector<std::string>> list_folder(int folder) {
  const Fd own = BERTH_TRY(open_at(folder, ".", O_RDONLY | O_DIRECTORY));
  std::vector<std::string> names;
  alignas(dirent64) std::array<char, 4096> buffer;
  for (;;) {
    const ssize_t size = ::getdents64(own.get(), buffer.data(), buffer.size());
    if (size < 0) return cannot("list a folder");
    if (size == 0) break;
    for (ssize_t offset = 0; offset < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(buffer.data() + offset);
      const std::string_view name = entry->d_name;
      if (name != "." && name != "..") names.emplace_back(name);
      offset += entry->d_reclen;
    }
  }
  std::ranges::sort(names);
  return names;
}

Result<std::vector<std::string>> list_folder(const std::string& path) {
  return list_folder(BERTH_TRY(open_file(path, O_PATH | O_DIRECTORY)).get()).within(path);
}

Result<std::string> read_link(int folder, const std::string& name) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = ::readlinkat(folder, name.c_str(), target.data(), target.size());
  if (size < 0) return cannot("read the link ", name);
  return std::string(target.data(), size);
}

Result<std::string> real_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved;
  if (::realpath(path.c_str(), resolved.data()) == nullptr) return cannot("find ", path);
  return std::string(resolved.data());
}

Result<> rename_file(const std::string& from, const std::string& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) return cannot("rename ", from, " to ", to);
  return {};
}

Result<> sync_folder(const std::string& path) {
  if (::fsync(BERTH_TRY(open_file(path, O_RDONLY | O_DIRECTORY)).get()) != 0) return cannot("sync ", path);
  return {};
}

namespace {

/// True if it is gone, false if it is a folder with something in it.
Result<bool> remove_entry(int folder, const std::string& name) {
  if (::unlinkat(folder, name.c_str(), 0) == 0 || errno == ENOENT) return true;
  if (errno == EISDIR && (::unlinkat(folder, name.c_str(), AT_REMOVEDIR) == 0 || errno == ENOENT)) return true;
  if (errno == ENOTEMPTY) return false;
  return cannot("remove ", name);
}

}  // namespace

// A workload can make a tree deeper than the stack or the descriptor limit, so this holds one folder at a time and
// climbs back through "..", checking that it arrives where it came from.
Result<> remove_tree(int folder, const std::string& name) {
  if (BERTH_TRY(remove_entry(folder, name))) return {};
  struct Level {
    ino_t inode;
    std::vector<std::string> left;
  };
  std::vector<Level> levels;
  Fd current;
  const auto move_to = [&current](int from, const std::string& step) -> Result<ino_t> {
    current = BERTH_TRY(open_at(from, step, O_PATH | O_DIRECTORY | O_NOFOLLOW));
    struct stat status {};
    if (::fstat(current.get(), &status) != 0) return cannot("examine ", step);
    return status.st_ino;
  };
  const auto descend = [&](int from, const std::string& step) -> Result<> {
    const ino_t inode = BERTH_TRY(move_to(from, step));
    auto entries = BERTH_TRY(list_folder(current.get()));
    levels.push_back({inode, std::move(entries)});
    return {};
  };
  BERTH_TRY(descend(folder, name));
  while (levels.size() > 1 || !levels.back().left.empty()) {
    std::vector<std::string>& left = levels.back().left;
    if (left.empty()) {
      levels.pop_back();
      const ino_t arrived = BERTH_TRY(move_to(current.get(), ".."));
      if (arrived != levels.back().inode) return fail(Status::conflict, name, " changed while it was being removed");
    } else if (BERTH_TRY(remove_entry(current.get(), left.back()))) {
      left.pop_back();
    } else {
      BERTH_TRY(descend(current.get(), std::string(left.back())));
    }
  }
  if (::unlinkat(folder, name.c_str(), AT_REMOVEDIR) != 0 && errno != ENOENT) return cannot("remove ", name);
  return {};
}

std::string parent_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(path.substr(0, std::max<size_t>(slash, 1)));
}

std::string base_name(std::string_view path) { return std::string(path.substr(path.rfind('/') + 1)); }

std::string path_through(int folder, std::string_view name) { return cat("/proc/self/fd/", folder, '/', name); }

Result<Pipe> make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return cannot("make a pipe");
  return Pipe{Fd(ends[0]), Fd(ends[1])};
}

void set_nonblocking(int fd) { ::fcntl(fd, F_SETFL, ::fcntl(fd, F_GETFL) | O_NONBLOCK); }

Result<Flag> Flag::create() {
  Flag flag;
  flag.fd_ = Fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!flag.fd_) return cannot("make an event descriptor");
  return flag;
}

void Flag::raise() const { ::eventfd_write(fd(), 1); }

void Flag::lower() const {
  eventfd_t count = 0;
  ::eventfd_read(fd(), &count);
}

Result<Fd> memory_file(std::string_view data) {
  Fd file(::memfd_create("berth", MFD_CLOEXEC));
  if (!file) return cannot("make a file in memory");
  BERTH_TRY(write_all(file.get(), data));
  ::lseek(file.get(), 0, SEEK_SET);
  return file;
}

}  // namespace berth
