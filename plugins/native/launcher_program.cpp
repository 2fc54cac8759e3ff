#include "plugins/native/launcher_program.hpp"

#include <sys/mman.h>

#include "support/container/plan.hpp"
#include "support/files.hpp"
#include "support/process.hpp"

namespace berth::native {

Result<Fd> sealed_copy(const std::string& program) {
  constexpr unsigned executable = 0x10;  // MFD_EXEC, which kernels before 6.3 refuse and do not need.
  constexpr unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
  Fd copy(::memfd_create("berth-init", flags | executable));
  if (!copy) copy.reset(::memfd_create("berth-init", flags));
  if (!copy) return cannot("make a file in memory");
  BERTH_TRY(write_all(copy.get(), BERTH_TRY(read_file(program, size_t{256} << 20))));
  if (::fcntl(copy.get(), F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) != 0) {
    return cannot("seal the launcher");
  }
  // The kernel does not execute a file that is open for writing.
  return open_file(cat("/proc/self/fd/", copy.get()), O_RDONLY);
}

Result<> try_overlay(const std::string& launcher, const std::string& folder, const Deadline& deadline) {
  BERTH_TRY(remove_tree(folder));
  BERTH_TRY(make_folders(folder));
  auto tried = run_trial({launcher, std::string(container::try_overlay_command), folder}, deadline);
  BERTH_TRY(remove_tree(folder));
  return tried;
}

}  // namespace berth::native
