// SPDX-License-Identifier: Apache-2.0
#include "plugins/native/launcher_program.hpp"

#include <sys/mman.h>
#include <sys/mount.h>

#include "support/files.hpp"

namespace berth::native {
namespace {

Result<Fd> reopen_for_reading(const Fd& file) { return open_file(cat("/proc/self/fd/", file.get()), O_RDONLY); }

Result<Fd> behind_read_only_mount(const std::string& program) {
  const Fd mount(::open_tree(AT_FDCWD, program.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC));
  mount_attr read_only{.attr_set = MOUNT_ATTR_RDONLY};
  if (!mount || ::mount_setattr(mount.get(), "", AT_EMPTY_PATH, &read_only, sizeof read_only) != 0)
    return cannot("mount ", program, " read-only, as vm.memfd_noexec makes necessary");
  return reopen_for_reading(mount);
}

}  // namespace

Result<Fd> open_launcher(const std::string& program) {
  constexpr unsigned executable = 0x10;  // MFD_EXEC, which kernels before 6.3 refuse and do not need.
  constexpr unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
  Fd copy(::memfd_create("berth-init", flags | executable));
  if (!copy && errno == EACCES) return behind_read_only_mount(program);
  if (!copy) copy.reset(::memfd_create("berth-init", flags));
  if (!copy) return cannot("make a file in memory");
  BERTH_TRY(write_all(copy.get(), BERTH_TRY(read_file(program, size_t{256} << 20))));
  if (::fcntl(copy.get(), F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) != 0)
    return cannot("seal the launcher");
  // The kernel does not execute a file that is open for writing.
  return reopen_for_reading(copy);
}

}  // namespace berth::native
