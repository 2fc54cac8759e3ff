// SPDX-License-Identifier: Apache-2.0
#include "support/rooted.hpp"

#include <linux/openat2.h>
#include <sys/syscall.h>

#include <deque>

#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {

std::string clean_path(std::string_view path) {
  std::vector<std::string> kept;
  for (std::string& part : split(path, '/')) {
    if (part == "..") {
      if (!kept.empty()) kept.pop_back();
    } else if (!part.empty() && part != ".") {
      kept.push_back(std::move(part));
    }
  }
  return join(kept, "/");
}

Result<Fd> open_in_root(int root, const std::string& path, int flags, mode_t mode) {
  open_how how{static_cast<unsigned>(flags | O_CLOEXEC), mode, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  for (;;) {
    Fd fd(static_cast<int>(::syscall(SYS_openat2, root, path.empty() ? "." : path.c_str(), &how, sizeof how)));
    if (fd) return fd;
    // EAGAIN: a rename or mount anywhere on the machine raced with a "..".
    if (errno != EAGAIN) return cannot("open ", printable(path));
  }
}

Result<Fd> make_folders_in_root(int root, const std::string& path, const std::function<void(const std::string&)>& made,
                                std::string* resolved) {
  constexpr int max_links = 40;  // As the kernel's own path walk.
  std::deque<std::string> left;
  const auto walk_next = [&left](std::string_view steps) {
    const auto parts = split(steps, '/');
    left.insert(left.begin(), parts.begin(), parts.end());
  };
  walk_next(path);
  std::string here;
  Fd folder = BERTH_TRY(open_in_root(root, here, O_PATH | O_DIRECTORY));
  for (int links = 0; !left.empty();) {
    const std::string step = std::move(left.front());
    left.pop_front();
    if (step.empty() || step == ".") continue;
    auto target = step == ".." ? Result<std::string>(Error{}) : read_link(folder.get(), step);
    if (target) {
      if (++links > max_links) return invalid(printable(path), " leads through too many links");
      walk_next(*target);
      if (target->starts_with('/')) here.clear();
    } else {
      here = clean_path(cat(here, '/', step));
      if (target.error().system_code == ENOENT) {
        if (::mkdirat(folder.get(), step.c_str(), 0755) != 0) return cannot("make the folder /", printable(here));
        // Whatever the umask. Not by its name, which a workload may have made a link by now.
        const Fd fresh = BERTH_TRY(open_at(folder.get(), step, O_PATH | O_DIRECTORY | O_NOFOLLOW));
        if (::fchmodat(fresh.get(), ".", 0755, 0) != 0) return cannot("set the mode of /", printable(here));
        if (made) made(here);
      }
    }
    folder = BERTH_TRY(open_in_root(root, here, O_PATH | O_DIRECTORY));
  }
  if (resolved != nullptr) *resolved = here;
  return folder;
}

Result<Fd> make_file_in_root(int root, const std::string& path) {
  auto found = open_in_root(root, path, O_PATH);
  if (found || found.error().system_code != ENOENT) return found;
  const Fd parent = BERTH_TRY(make_folders_in_root(root, parent_of(path)));
  // A dangling link, as /etc/resolv.conf often is, may lead into a folder that is missing too.
  if (const auto target = read_link(parent.get(), base_name(path)))
    return make_file_in_root(root, target->starts_with('/') ? *target : cat(parent_of(path), '/', *target));
  BERTH_TRY(open_in_root(root, path, O_WRONLY | O_CREAT | O_NONBLOCK, 0644));
  return open_in_root(root, path, O_PATH);
}

Result<std::string> read_file_in_root(int root, const std::string& path, size_t limit) {
  const Fd place = BERTH_TRY(open_in_root(root, path, O_PATH));
  struct stat status {};
  if (::fstat(place.get(), &status) != 0 || !S_ISREG(status.st_mode)) return invalid(path, " is not a regular file");
  const Fd file = BERTH_TRY(open_in_root(root, path, O_RDONLY | O_NONBLOCK));
  return read_all(file.get(), limit).within(path);
}

Result<> write_file_in_root(int root, const std::string& path, std::string_view data, mode_t mode) {
  const Fd found = BERTH_TRY(make_file_in_root(root, path));
  struct stat status {};
  if (::fstat(found.get(), &status) != 0 || !S_ISREG(status.st_mode))
    return invalid(printable(path), " is not a regular file");
  const Fd file = BERTH_TRY(open_file(cat("/proc/self/fd/", found.get()), O_WRONLY | O_TRUNC));
  if (::fchmod(file.get(), mode) != 0) return cannot("set the mode of ", printable(path));
  return write_all(file.get(), data).within(printable(path));
}

Result<std::string> resolve_in_root(int root, const std::string& path) {
  const auto path_of = [](int fd) { return read_link(AT_FDCWD, cat("/proc/self/fd/", fd)); };
  const std::string whole = BERTH_TRY(path_of(BERTH_TRY(open_in_root(root, path, O_PATH)).get()));
  return cat('/', clean_path(std::string_view(whole).substr(std::min(BERTH_TRY(path_of(root)).size(), whole.size()))));
}

}  // namespace berth
