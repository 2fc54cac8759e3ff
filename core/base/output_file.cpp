// SPDX-License-Identifier: Apache-2.0
#include "core/base/output_file.hpp"

#include <linux/openat2.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/syscall.h>

#include <atomic>
#include <csignal>

#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

std::atomic<const char*> unfinished_output = nullptr;

extern "C" void remove_unfinished_output(int signal) {
  if (const char* path = unfinished_output) ::unlink(path);
  (void)std::signal(signal, SIG_DFL);
  (void)std::raise(signal);
}

/// Whether it ends at a link such as /proc/self/fd/1, which stands for a file that someone has open.
bool is_descriptor_link(const std::string& path) {
  const auto folder = open_file(parent_of(path), O_PATH | O_DIRECTORY);
  open_how how{O_PATH | O_CLOEXEC, 0, RESOLVE_NO_MAGICLINKS};
  return folder &&
         !Fd(static_cast<int>(::syscall(SYS_openat2, folder->get(), base_name(path).c_str(), &how, sizeof how))) &&
         errno == ELOOP;
}

/// What the links at a path lead to, which need not exist.
std::string past_links(std::string path) {
  constexpr int max_links = 40;
  for (int links = 0; links < max_links; ++links) {
    const auto target = read_link(AT_FDCWD, path);
    if (!target) break;
    path = target->starts_with('/') ? *target : cat(parent_of(path), '/', *target);
  }
  return path;
}

}  // namespace

Result<std::unique_ptr<OutputFile>> OutputFile::open(const std::string& path) {
  auto output = std::make_unique<OutputFile>();
  if (path == "-") {
    output->file_ = BERTH_TRY(Fd::duplicate(STDOUT_FILENO));
    return output;
  }
  struct stat old {};
  const bool existed = ::stat(path.c_str(), &old) == 0;
  if (!existed && (errno != ENOENT || path.empty())) return cannot("write ", quote(path));
  if (existed && (!S_ISREG(old.st_mode) || is_descriptor_link(path))) {
    BERTH_TRY(output->open_through(path, old.st_mode));
    return output;
  }
  BERTH_TRY(output->open_beside(past_links(path)));
  // Under another owner the old mode could open it to other people, so it then stays private.
  if (existed && ::fchown(output->fd(), old.st_uid, old.st_gid) == 0) ::fchmod(output->fd(), old.st_mode & 0777);
  return output;
}

Result<> OutputFile::open_through(const std::string& path, mode_t type) {
  file_ = BERTH_TRY(open_file(path, O_WRONLY | O_NOCTTY | (S_ISREG(type) ? O_APPEND : 0)));
  // Not a character device, since many may write to /dev/null, and a tape opens only once.
  if (!S_ISCHR(type) && ::flock(fd(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    return fail(Status::conflict, "another program is writing to ", path);
  return {};
}

Result<> OutputFile::open_beside(const std::string& path) {
  target_ = path;
  auto file = open_file(parent_of(path), O_WRONLY | O_TMPFILE);
  // NFS and CIFS have no nameless files.
  if (!file && file.error().system_code == EOPNOTSUPP) {
    choose_temporary_name();
    file = open_file(temporary_, O_WRONLY | O_CREAT | O_EXCL);
  }
  file_ = BERTH_TRY(std::move(file).within("cannot write ", path));
  return {};
}

void OutputFile::choose_temporary_name() {
  std::array<char, 8> random{};
  (void)!::getrandom(random.data(), random.size(), 0);
  temporary_ = cat(parent_of(target_), "/.berth-", hex({random.data(), random.size()}));
  unfinished_output = temporary_.c_str();
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ}) {
    if (std::signal(signal, remove_unfinished_output) == SIG_IGN) (void)std::signal(signal, SIG_IGN);
  }
}

OutputFile::~OutputFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
  unfinished_output = nullptr;
}

Result<> OutputFile::finish() {
  // Pipes, sockets and terminals cannot be synced.
  if (::fsync(fd()) != 0 && errno != EINVAL) return cannot("sync the file");
  if (target_.empty()) return {};
  if (temporary_.empty()) {
    choose_temporary_name();
    if (::linkat(AT_FDCWD, cat("/proc/self/fd/", fd()).c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0)
      return cannot("write ", target_);
  }
  BERTH_TRY(rename_file(temporary_, target_));
  // A folder that may only be written to cannot be opened, and some file systems sync no folder.
  auto synced = sync_folder(parent_of(target_));
  return synced || contains(std::array{EACCES, EINVAL}, synced.error().system_code) ? Result<>() : synced;
}

}  // namespace berth
