// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/agent/system.hpp"

#include <arpa/inet.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <net/route.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include <bit>

#include "support/files.hpp"
#include "support/namespaces.hpp"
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

sockaddr address_of(const std::string& text) {
  sockaddr_in address{.sin_family = AF_INET};
  ::inet_pton(AF_INET, text.c_str(), &address.sin_addr);
  return std::bit_cast<sockaddr>(address);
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

Result<> configure_network(const std::optional<Attachment>& network, const std::string& gateway_mac) {
  BERTH_TRY(prepare_network_namespace());
  if (!network) return {};
  (void)write_setting("/proc/sys/net/ipv6/conf/eth0/disable_ipv6", "1");
  const Fd socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  std::string link = "eth0";
  const sockaddr gateway = address_of(network->gateway);
  const sockaddr one_host = address_of("255.255.255.255");
  const sockaddr anywhere = address_of("0.0.0.0");
  const ifreq address{{"eth0"}, {address_of(network->address)}};
  const ifreq mask{{"eth0"}, {one_host}};
  const ifreq up{{"eth0"}, {.ifru_flags = IFF_UP}};
  const rtentry to_gateway{
      .rt_dst = gateway, .rt_genmask = one_host, .rt_flags = RTF_UP | RTF_HOST, .rt_dev = link.data()};
  const rtentry beyond{
      .rt_dst = anywhere, .rt_gateway = gateway, .rt_genmask = anywhere, .rt_flags = RTF_UP | RTF_GATEWAY};
  // Programs expect Docker's resolver at this address, which the node answers for.
  BERTH_TRY(write_setting("/proc/sys/net/ipv4/conf/eth0/route_localnet", "1"));
  const rtentry to_resolver{.rt_dst = address_of("127.0.0.11"),
                            .rt_gateway = gateway,
                            .rt_genmask = one_host,
                            .rt_flags = RTF_UP | RTF_HOST | RTF_GATEWAY};
  arpreq neighbour{gateway, {ARPHRD_ETHER}, ATF_PERM | ATF_COM, {}, "eth0"};
  parse_mac(gateway_mac).copy(neighbour.arp_ha.sa_data, sizeof neighbour.arp_ha.sa_data);
  const auto apply = [&socket](unsigned long request, const auto& argument) {
    return ::ioctl(socket.get(), request, &argument) == 0;
  };
  if (!apply(SIOCSIFADDR, address) || !apply(SIOCSIFNETMASK, mask) || !apply(SIOCSIFFLAGS, up) ||
      !apply(SIOCADDRT, to_gateway) || !apply(SIOCSARP, neighbour) || !apply(SIOCADDRT, beyond) ||
      !apply(SIOCADDRT, to_resolver))
    return cannot("set up the guest's network");
  return {};
}

void print_to_console(std::string_view line) { (void)write_setting("/dev/kmsg", cat("<2>berth-guest: ", line, '\n')); }

}  // namespace berth::vmm
