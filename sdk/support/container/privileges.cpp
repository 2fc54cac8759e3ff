// SPDX-License-Identifier: Apache-2.0
#include "support/container/privileges.hpp"

#include <sys/prctl.h>
#include <sys/sysmacros.h>

#include <bit>

#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::container {
namespace {

/// In the kernel's order.
constexpr std::string_view capability_names =
    "CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE NET_BIND_SERVICE "
    "NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN "
    "SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE "
    "MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE";
constexpr std::string_view default_capabilities =
    "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP SETUID "
    "SYS_CHROOT";

/// In the order of RLIMIT_CPU and the rest, on x86-64 and arm64.
constexpr std::string_view limit_names =
    "cpu fsize data stack core rss nproc nofile memlock as locks sigpending msgqueue nice rtprio rttime";

Result<size_t> position_of(const std::string& name, const Strings& names, std::string_view what) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return invalid("there is no ", what, ' ', quote(name), suggestion(name, names));
  return static_cast<size_t>(found - names.begin());
}

struct CapabilitySet {
  uint64_t named = 0;
  bool all = false;
};

Result<CapabilitySet> parse_capabilities(const Strings& written) {
  static const Strings names = words(capability_names);
  CapabilitySet set;
  for (const std::string& each : written) {
    const std::string name = upper(each).substr(upper(each).starts_with("CAP_") ? 4 : 0);
    set.all = set.all || name == "ALL";
    if (name != "ALL") set.named |= uint64_t{1} << BERTH_TRY(position_of(name, names, "capability"));
  }
  return set;
}

uint64_t held_capabilities() {
  uint64_t held = 0;
  for (int bit = 0; bit < 63; ++bit) held |= ::prctl(PR_CAPBSET_READ, bit) == 1 ? uint64_t{1} << bit : 0;
  return held;
}

DeviceNode standard(const char* name, unsigned major, unsigned minor) {
  return {cat("/dev/", name), S_IFCHR | 0666, static_cast<int64_t>(makedev(major, minor))};
}

Result<std::vector<ResourceLimit>> resolve_limits(const std::map<std::string, Ulimit>& ulimits) {
  std::vector<ResourceLimit> limits;
  for (const auto& [name, limit] : ulimits) {
    if (static_cast<uint64_t>(limit.soft) > static_cast<uint64_t>(limit.hard))
      return invalid("the soft limit on ", name, " is above the hard one");
    const size_t resource = BERTH_TRY(position_of(name, words(limit_names), "ulimit"));
    limits.push_back({name, static_cast<int>(resource), limit});
  }
  return limits;
}

Result<> check_sysctls(const Sandbox& sandbox) {
  const Strings of_ipc = words(
      "kernel.msgmax kernel.msgmnb kernel.msgmni kernel.sem kernel.shmall kernel.shmmax kernel.shmmni "
      "kernel.shm_rmid_forced");
  for (const auto& [name, value] : sandbox.sysctls) {
    const bool own = (name.starts_with("net.") && !sandbox.network_host) ||
                     ((name.starts_with("fs.mqueue.") || contains(of_ipc, name)) && !sandbox.ipc_host) ||
                     (name == "kernel.domainname" && !sandbox.uts_host);
    if (contains(name, '/') || !own)
      return invalid("the sysctl ", quote(name), " belongs to the node, and not to a container");
  }
  return {};
}

/// Those at or below `source`, following no link, as they would be at `target`.
std::vector<DeviceNode> devices_in(const std::string& source, const std::string& target, const Strings& except = {}) {
  std::vector<DeviceNode> nodes;
  for (Strings left{""}; !left.empty();) {
    const std::string below = left.back();
    left.pop_back();
    struct stat status {};
    if (contains(except, below) || ::lstat((source + below).c_str(), &status) != 0) continue;
    if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) {
      nodes.push_back({target + below, status.st_mode, static_cast<int64_t>(status.st_rdev), status.st_gid});
    } else if (S_ISDIR(status.st_mode)) {
      for (const std::string& name : list_folder(source + below).value_or({})) left.push_back(cat(below, '/', name));
    }
  }
  return nodes;
}

}  // namespace

Result<uint64_t> resolve_capabilities(const Strings& add, const Strings& drop) {
  static const uint64_t held = held_capabilities();
  static const uint64_t usual = parse_capabilities(words(default_capabilities))->named;
  const CapabilitySet added = BERTH_TRY(parse_capabilities(add));
  const CapabilitySet dropped = BERTH_TRY(parse_capabilities(drop));
  if (const uint64_t lacking = added.named & ~held; lacking != 0) {
    return invalid("berthd does not itself have the capability ",
                   words(capability_names).at(std::countr_zero(lacking)));
  }
  const uint64_t base = added.all ? held : dropped.all ? 0 : usual & held;
  return (base & ~dropped.named) | added.named;
}

Strings capability_names_of(uint64_t capabilities) {
  Strings names;
  for (const std::string& name : words(capability_names)) {
    if ((std::exchange(capabilities, capabilities >> 1) & 1) != 0) names.push_back(name);
  }
  return names;
}

Result<Confinement> confinement_for(const Sandbox& sandbox) {
  BERTH_TRY(check_sysctls(sandbox));
  const uint64_t capabilities = BERTH_TRY(sandbox.privileged ? resolve_capabilities({"ALL"}, {})
                                                             : resolve_capabilities(sandbox.cap_add, sandbox.cap_drop));
  if (std::abs(sandbox.oom_score_adj) > 1000) return invalid("oom_score_adj must be from -1000 to 1000");
  if (contains(sandbox.group_add, "")) return invalid("group_add has a group with no name");
  return Confinement{.limits = BERTH_TRY(resolve_limits(sandbox.ulimits)),
                     .capabilities = static_cast<int64_t>(capabilities),
                     .filtered = !sandbox.privileged && !sandbox.no_seccomp,
                     .new_privileges = sandbox.privileged || sandbox.new_privileges,
                     .groups = sandbox.group_add,
                     .oom_score_adj = sandbox.oom_score_adj,
                     // A project's token can ask for none of these, so its work keeps the shorter list.
                     .rare_sockets = sandbox.new_privileges || sandbox.network_host || !sandbox.cap_add.empty()};
}

Strings lacking_capabilities() {
  const Strings names = words(capability_names);
  Strings lacking;
  for (size_t bit = 0; bit < names.size(); ++bit) {
    if (::prctl(PR_CAPBSET_READ, bit) == 0) lacking.push_back(names[bit]);
  }
  return lacking;
}

Result<std::vector<DeviceNode>> resolve_devices(const std::vector<Device>& devices) {
  std::vector<DeviceNode> nodes{standard("null", 1, 3),   standard("zero", 1, 5),    standard("full", 1, 7),
                                standard("random", 1, 8), standard("urandom", 1, 9), standard("tty", 5, 0)};
  for (const Device& device : devices) {
    if (::access(device.source.c_str(), F_OK) != 0) return cannot("find the device ", device.source);
    std::vector<DeviceNode> found = devices_in(BERTH_TRY(real_path(device.source)), device.target);
    if (found.empty()) return invalid(device.source, " is not a device, nor a folder that holds one");
    for (DeviceNode& node : found) {
      node.access = device.access;
      nodes.push_back(std::move(node));
    }
  }
  return nodes;
}

std::vector<DeviceNode> node_devices() {
  return devices_in("/dev", "/dev", {"/pts", "/shm", "/mqueue", "/ptmx", "/console"});
}

}  // namespace berth::container
