// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/agent/system.hpp"

#include <sys/mount.h>
#include <sys/syscall.h>

#include "support/files.hpp"
#include "support/process.hpp"

namespace berth::vmm {
namespace {

using namespace std::chrono_literals;

Result<> mount_at(const std::string& source, const std::string& target, const char* type, unsigned long flags = 0,
                  const char* options = "") {
  BERTH_TRY(make_folders(target, 0755));
  if (::mount(source.c_str(), target.c_str(), type, flags, options) != 0) return cannot("mount ", source);
  return {};
}

Result<> load_modules() {
  for (const std::string& name : BERTH_TRY(list_folder(modules_folder))) {
    const Fd module = BERTH_TRY(open_file(cat(modules_folder, '/', name), O_RDONLY));
    if (::syscall(SYS_finit_module, module.get(), "", 0) != 0 && errno != EEXIST)
      return cannot("load the module ", name);
  }
  return remove_tree(modules_folder);
}

}  // namespace

Result<> bring_up_system() {
  // pivot_root() cannot leave the initial root, but can leave a mount of it.
  BERTH_TRY(mount_at("/", "/root", nullptr, MS_BIND));
  if (::chdir("/root") != 0 || ::mount(".", "/", nullptr, MS_MOVE, nullptr) != 0 || ::chroot(".") != 0)
    return cannot("move the root");
  BERTH_TRY(mount_at("dev", "/dev", "devtmpfs"));
  fill_standard_streams();
  BERTH_TRY(mount_at("proc", "/proc", "proc"));
  BERTH_TRY(mount_at("cgroup", "/sys/fs/cgroup", "cgroup2"));
  return load_modules();
}

Result<Fd> open_channel() {
  // It is the first device. Its port appears, and then connects, a moment after its driver has loaded.
  Result<Fd> port = Error{};
  for (const Deadline deadline = Deadline::in(20s); deadline.pause(port ? 0ms : 1ms);) {
    if (!port) port = open_file("/dev/vport0p0", O_RDWR);
    if (pollfd state{port ? port->get() : -1, 0, 0}; port && ::poll(&state, 1, 0) == 0) return port;
    ::sched_yield();
  }
  return fail(Status::failed, "there is no channel to the node; the kernel needs ACPI, virtio_mmio and virtio_console");
}

Result<std::string> mount_disk(size_t index, bool read_only, const char* options) {
  const std::string name = cat("vd", static_cast<char>('a' + index));
  const std::string point = "/disks/" + name;
  auto mounted = mount_at("/dev/" + name, point, "ext4", read_only ? MS_RDONLY : 0, options);
  // A journal cannot be replayed on a disk that is read-only.
  if (!mounted && read_only) mounted = mount_at("/dev/" + name, point, "ext4", MS_RDONLY, "noload");
  BERTH_TRY(mounted);
  return point;
}

Result<> put_away_disk(const std::string& mount_point) {
  if (::syncfs(BERTH_TRY(open_file(mount_point, O_RDONLY | O_DIRECTORY)).get()) != 0)
    return cannot("write the workload's data to its disk");
  // If this fails, its journal is replayed.
  ::mount(nullptr, mount_point.c_str(), nullptr, MS_REMOUNT | MS_RDONLY, nullptr);
  return {};
}

void print_to_console(std::string_view line) { (void)write_setting("/dev/kmsg", cat("<2>berth-guest: ", line, '\n')); }

}  // namespace berth::vmm
