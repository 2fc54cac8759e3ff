// SPDX-License-Identifier: Apache-2.0
#include "hosts/doctor/kernel_features.hpp"

#include <linux/bpf.h>
#include <linux/seccomp.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include "core/network/connections.hpp"
#include "core/network/firewall_rules.hpp"
#include "core/network/netlink.hpp"
#include "core/network/nftables.hpp"
#include "core/network/refusal_log.hpp"
#include "internal/system_programs.hpp"
#include "support/container/apparmor.hpp"
#include "support/container/cgroups.hpp"
#include "support/files.hpp"
#include "support/namespaces.hpp"

namespace berth::doctor {
namespace {

Result<> try_namespaces() {
  for (const std::string& kind : words("mnt pid net ipc uts cgroup")) {
    if (!exists("/proc/self/ns/" + kind)) return fail(Status::unavailable, "there are no ", kind, " namespaces");
  }
  return {};
}

Result<> try_file_systems() {
  if (::mount_setattr(-1, "", 0, nullptr, 0) != 0 && errno == ENOSYS) return cannot("call mount_setattr");
  for (const char* type : {"overlay", "tmpfs", "devpts"}) {
    if (!Fd(::fsopen(type, FSOPEN_CLOEXEC))) return cannot("use the file system ", type);
  }
  BERTH_TRY(memory_file({}));
  return {};
}

Result<> try_seccomp() {
  const uint32_t action = SECCOMP_RET_ERRNO;
  return ::syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &action) == 0 ? Result<>() : cannot("use seccomp filters");
}

Result<> try_cgroups() {
  const auto cgroups = BERTH_TRY(container::Cgroups::find({}, {}));
  if (cgroups.has("devices")) return {};
  const Fd root = BERTH_TRY(open_file(cgroups.all_roots().front(), O_RDONLY | O_DIRECTORY));
  bpf_attr query;
  std::memset(&query, 0, sizeof query);
  query.query.target_fd = root.get();
  query.query.attach_type = BPF_CGROUP_DEVICE;
  return ::syscall(SYS_bpf, BPF_PROG_QUERY, &query, sizeof query) == 0 ? Result<>()
                                                                       : cannot("filter a cgroup's devices");
}

Result<> try_limits() {
  const auto cgroups = BERTH_TRY(container::Cgroups::find({}, {}));
  const char* missing = !cgroups.has("memory") ? "memory" : !cgroups.has("cpu") ? "cpu" : "cpuset";
  if (cgroups.has("memory") && cgroups.has("cpu") && cgroups.has_cpuset()) return {};
  return fail(Status::unavailable, "the cgroup controller ", missing, " is missing");
}

Result<> try_links() {
  auto links = BERTH_TRY(network::Netlink::open());
  if (!links.add_link("holder", "dummy")) BERTH_TRY(links.add_link("holder", "bridge").within("dummy or bridge"));
  return links.add_link("pair", "veth").within("veth");
}

Result<> try_rules(bool log_refusals) {
  const Subnet subnet = ComputeConfig{}.subnet;
  const std::string address = subnet.gateway().text();
  network::FirewallState state{.log_refusals = log_refusals, .host_filters_input = true};
  state.forwards.push_back({.ports = {{80, 80}}, .addresses = {address, address}, .guarded = true});
  BERTH_TRY(network::run_nftables(network::replacement_script(subnet, network::rules_for(state))));
  return {};
}

Result<> try_firewall() { return try_rules(false); }

Result<> try_conntrack() {
  BERTH_TRY(network::addresses_with_open_connections({}));
  return {};
}

Result<> try_firewall_log() {
  BERTH_TRY(network::open_refusal_log());
  return try_rules(true);
}

Result<> try_wireguard() {
  if (BERTH_TRY(network::Netlink::open()).add_link("mesh", "wireguard")) return {};
  if (!find_system_program("wireguard-go"))
    return fail(Status::unavailable, "there is neither the module nor wireguard-go");
  BERTH_TRY(open_file("/dev/net/tun", O_RDWR));
  return {};
}

Result<> try_kvm() {
  for (const char* device : {"/dev/kvm", "/dev/net/tun"}) BERTH_TRY(open_file(device, O_RDWR));
  return {};
}

Result<> try_apparmor() {
  return container::has_apparmor() ? Result<>() : fail(Status::unavailable, "it is off, or apparmor_parser is missing");
}

struct KernelFeature {
  const char* name;
  Result<> (*attempt)();
  Severity if_missing;
  const char* purpose;
  const char* remedy;
};

std::vector<KernelFeature> features_for(const NodeConfig& config) {
  using enum Severity;
  return {
      {"namespaces", try_namespaces, problem, "containers can have their own",
       "turn on NAMESPACES and each of its kinds"},
      {"file systems", try_file_systems, problem, "roots can be mounted",
       "use Linux 5.12 or later, with OVERLAY_FS, TMPFS and UNIX98_PTYS"},
      {"seccomp", try_seccomp, problem, "system calls can be filtered", "turn on SECCOMP_FILTER"},
      {"cgroups", try_cgroups, problem, "processes and devices can be limited",
       "mount cgroups, with CGROUP_PIDS and either CGROUP_BPF or CGROUP_DEVICE"},
      {"limits", try_limits, warning, "memory and CPU can be limited",
       "turn on MEMCG, CFS_BANDWIDTH and CPUSETS; some boards need cgroup_enable=memory"},
      {"links", try_links, problem, "containers can be wired", "turn on VETH, and DUMMY or BRIDGE"},
      {"firewall", try_firewall, problem, "berth's rules load",
       "install nftables, and turn on NF_TABLES_INET, NFT_CT, NFT_NAT, NFT_MASQ, NFT_FIB_INET, NFT_REJECT, "
       "NFT_NUMGEN, NF_CONNTRACK_ZONES, NFT_DUP_IPV4 and NFT_DUP_IPV6"},
      {"conntrack", try_conntrack, warning, "connections can be drained and moved", "turn on NF_CT_NETLINK"},
      {"firewall log", try_firewall_log, warning, "refused connections can be reported",
       "turn on NETFILTER_NETLINK_LOG, NFT_LOG and NFT_LIMIT"},
      {"wireguard", try_wireguard, config.cluster.listen ? problem : skipped, "a cluster can have its mesh",
       "for a cluster, turn on WIREGUARD or install wireguard-go"},
      {"kvm", try_kvm, skipped, "its devices open", "for microVMs, turn on KVM and TUN"},
      {"apparmor", try_apparmor, skipped, "containers get a profile",
       "for profiles, boot with AppArmor on, and install apparmor"},
  };
}

}  // namespace

std::vector<Diagnosis> examine_kernel(const NodeConfig& config) {
  if (::geteuid() != 0) return {{"kernel", Severity::skipped, "trying its features needs root", "run this with sudo"}};
  const auto apart = NetworkVisit::enter_new();
  if (!apart)
    return {{"namespaces", Severity::problem, apart.error().message, "run as full root, on a kernel with NET_NS"}};
  std::vector<Diagnosis> found;
  for (const KernelFeature& feature : features_for(config)) {
    const auto tried = feature.attempt();
    found.push_back(tried ? Diagnosis{feature.name, Severity::ok, feature.purpose}
                          : Diagnosis{feature.name, feature.if_missing, tried.error().message, feature.remedy});
  }
  return found;
}

}  // namespace berth::doctor
