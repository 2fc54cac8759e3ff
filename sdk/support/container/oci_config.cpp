// SPDX-License-Identifier: Apache-2.0
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

#include "internal/base64.hpp"
#include "internal/container/kernel_paths.hpp"
#include "internal/container/seccomp_rules.hpp"
#include "internal/device_rules.hpp"
#include "support/container/cgroups.hpp"
#include "support/container/oci_bundle.hpp"
#include "support/container/privileges.hpp"
#include "support/files.hpp"
#include "support/launch.hpp"
#include "support/process.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::container {
namespace {

Json list_of(const auto& items) {
  Json list = Json::array();
  for (const auto& item : items) list.append(item);
  return list;
}

Json mount(std::string_view type, std::string_view source, std::string_view target, std::string_view options) {
  return Json::object(
      {{"destination", target}, {"type", type}, {"source", source}, {"options", list_of(words(options))}});
}

/// A runtime may remount a bind, and would then clear each flag that it is not told of.
Result<Json> bind_of(const StagedMount& staged) {
  struct statvfs status {};
  if (::statvfs(staged.source.c_str(), &status) != 0) return cannot("examine the mount at ", printable(staged.target));
  std::string options = cat("rbind ", name_of(staged.propagation));
  for (const auto& [flag, name] : {std::pair(ST_RDONLY, " ro"), std::pair(ST_NOSUID, " nosuid"),
                                   std::pair(ST_NODEV, " nodev"), std::pair(ST_NOEXEC, " noexec")}) {
    if ((status.f_flag & flag) != 0) options += name;
  }
  return mount("bind", staged.source, staged.target, options);
}

Result<Json> mounts_of(const StartRequest& start, const MountedRoot& root, const std::string& init) {
  const std::string inert = "nosuid nodev noexec ";
  const std::string system = inert + (start.privileged ? "rw" : "ro");
  const int64_t shm_bytes = start.shm_bytes > 0 ? start.shm_bytes : default_shm_bytes;
  Json mounts = Json::array();
  for (const Json& usual :
       {mount("proc", "proc", "/proc", inert), mount("tmpfs", "tmpfs", "/dev", "nosuid mode=755 size=65536k"),
        mount("devpts", "devpts", "/dev/pts", "nosuid noexec newinstance ptmxmode=0666 mode=0620 gid=5"),
        mount("tmpfs", "shm", "/dev/shm", cat(inert, "mode=1777 size=", shm_bytes)),
        mount("mqueue", "mqueue", "/dev/mqueue", inert), mount("sysfs", "sysfs", "/sys", system),
        mount("cgroup", "cgroup", "/sys/fs/cgroup", system)}) {
    const auto covers = [path = usual["destination"].string() + '/'](const StagedMount& it) {
      return path.starts_with(it.target + '/');
    };
    if (std::ranges::none_of(root.mounts, covers)) mounts.append(usual);
  }
  if (!init.empty()) mounts.append(mount("bind", init, oci_init_path, "bind ro nosuid nodev"));
  for (const StagedMount& staged : root.mounts) mounts.append(BERTH_TRY(bind_of(staged)));
  return mounts;
}

Result<Json> namespaces_of(const ContainerPlan& plan) {
  const auto path_of = [](const SharedFd& held) { return held ? cat("/proc/", ::getpid(), "/fd/", held.get()) : ""; };
  const pid_t neighbour = plan.shared.processes ? pid_of_pidfd(plan.shared.processes.get()) : 0;
  if (plan.shared.processes && neighbour == 0)
    return fail(Status::conflict, "instance ", plan.start.pid_of, " is not running");
  Json namespaces = Json::array();
  const auto add = [&namespaces](const char* type, const std::string& path = {}) {
    Json& added = namespaces.append(Json::object({{"type", type}}));
    if (!path.empty()) added.put("path", path);
  };
  add("mount");
  add("cgroup");
  if (!plan.start.pid_host) add("pid", neighbour != 0 ? cat("/proc/", neighbour, "/ns/pid") : "");
  if (!plan.start.ipc_host) add("ipc", path_of(plan.shared.ipc));
  if (!plan.start.uts_host) add("uts");
  if (!plan.start.network_host) add("network", path_of(plan.shared.network));
  return namespaces;
}

Json numbers_of(const DeviceNode& device) {
  return Json::object(
      {{"type", S_ISBLK(device.mode) ? "b" : "c"}, {"major", major(device.number)}, {"minor", minor(device.number)}});
}

Json devices_of(const ContainerPlan& plan) {
  std::map<std::string, DeviceNode> last_at;
  for (const DeviceNode& device : plan.devices) last_at[device.path] = device;
  Json devices = Json::array();
  for (const auto& [path, device] : last_at) {
    Json& added = devices.append(numbers_of(device));
    added.put("path", path);
    added.put("fileMode", device.mode & 0777);
    added.put("uid", 0);
    added.put("gid", device.gid);
  }
  return devices;
}

Result<Json> resources_of(const ContainerPlan& plan) {
  const CgroupLimits limits = limits_of(plan.start);
  Json resources = Json::object();
  Json& rules = resources.put("devices", Json::array());
  rules.append(Json::object({{"allow", plan.start.privileged}, {"access", "rwm"}}));
  for (const DeviceNode& device : plan.start.privileged ? std::vector<DeviceNode>() : plan.devices) {
    Json& rule = rules.append(numbers_of(device));
    rule.put("allow", true);
    rule.put("access", device.access);
  }
  for (const DeviceRule& more : BERTH_TRY(parse_device_rules(limits.device_rules))) {
    Json& rule =
        rules.append(Json::object({{"allow", true}, {"type", more.block ? "b" : "c"}, {"access", more.access}}));
    if (more.major != DeviceRule::any) rule.put("major", more.major);
    if (more.minor != DeviceRule::any) rule.put("minor", more.minor);
  }
  if (limits.pids > 0) resources.put("pids", Json::object({{"limit", limits.pids}}));
  if (limits.memory_bytes > 0) {
    const int64_t with_swap = limits.swap_bytes < 0 ? -1 : limits.memory_bytes + limits.swap_bytes;
    resources.put("memory", Json::object({{"limit", limits.memory_bytes}, {"swap", with_swap}}));
  }
  Json cpu;
  if (limits.cpu_millis > 0) cpu = Json::object({{"quota", limits.cpu_millis * 100}, {"period", 100'000}});
  if (limits.cpu_shares > 0) cpu.put("shares", limits.cpu_shares);
  if (!limits.cpuset.empty()) cpu.put("cpus", limits.cpuset);
  if (!cpu.is_null()) resources.put("cpu", cpu);
  return resources;
}

Json seccomp_of(const Confinement& confinement) {
  Json profile = Json::object({{"defaultAction", "SCMP_ACT_ERRNO"}, {"defaultErrnoRet", ENOSYS}});
#ifdef __x86_64__
  profile.put("architectures", list_of(std::array{"SCMP_ARCH_X86_64", "SCMP_ARCH_X86"}));
#elif defined(__aarch64__)
  profile.put("architectures", list_of(std::array{"SCMP_ARCH_AARCH64", "SCMP_ARCH_ARM"}));
#endif
  Json& rules = profile.put("syscalls", Json::array());
  for (const SeccompRule& rule : seccomp_rules(confinement.capabilities, confinement.rare_sockets)) {
    Json& added = rules.append(
        Json::object({{"names", list_of(rule.calls)}, {"action", rule.allowed ? "SCMP_ACT_ALLOW" : "SCMP_ACT_ERRNO"}}));
    if (!rule.allowed) added.put("errnoRet", EPERM);
    if (!rule.only_if) continue;
    const auto [value, mask] = *rule.only_if;
    added.put("args", Json::array())
        .append(mask != 0
                    ? Json::object({{"index", 0}, {"op", "SCMP_CMP_MASKED_EQ"}, {"value", mask}, {"valueTwo", value}})
                    : Json::object({{"index", 0}, {"op", "SCMP_CMP_EQ"}, {"value", value}}));
  }
  return profile;
}

Result<Json> linux_of(const ContainerPlan& plan, const MountedRoot& root, const std::string& cgroup) {
  const StartRequest& start = plan.start;
  Json section = Json::object({{"devices", devices_of(plan)}});
  section.put("namespaces", BERTH_TRY(namespaces_of(plan)));
  StringMap sysctls = start.sysctls;
  if (!start.domain_name.empty()) sysctls.try_emplace("kernel.domainname", start.domain_name);
  if (!sysctls.empty()) section.put("sysctl", to_json(sysctls));
  if (!cgroup.empty()) {
    section.put("cgroupsPath", cgroup);
    section.put("resources", BERTH_TRY(resources_of(plan)));
  }
  Propagation widest{};
  for (const StagedMount& staged : root.mounts) widest = std::max(widest, staged.propagation);
  if (widest != Propagation::none) section.put("rootfsPropagation", name_of(widest));
  if (plan.confinement.filtered) section.put("seccomp", seccomp_of(plan.confinement));
  if (start.privileged) return section;
  Json& masked = section.put("maskedPaths", list_of(masked_in_proc));
  for (const char* path : masked_in_sys) masked.append(path);
  section.put("readonlyPaths", list_of(read_only_in_proc));
  return section;
}

}  // namespace

Result<Json> oci_process(const StartRequest& request, const Confinement& confinement, const std::string& view) {
  const Fd root = BERTH_TRY(open_file(view, O_PATH | O_DIRECTORY));
  const User user = BERTH_TRY(resolve_user_in(root.get(), request.user, confinement.groups));
  Strings env = request.env;
  if (!env_value(env, "HOME")) env.push_back("HOME=" + user.home);
  const std::string folder = cat('/', clean_path(request.working_dir));
  Json process = Json::object(
      {{"args", list_of(request.argv)},
       {"env", list_of(env)},
       {"cwd", resolve_in_root(root.get(), request.working_dir).value_or(folder)},
       {"user", Json::object({{"uid", user.uid}, {"gid", user.gid}, {"additionalGids", list_of(user.groups)}})},
       {"noNewPrivileges", !confinement.new_privileges},
       {"terminal", request.tty.has_value()}});
  if (request.tty)
    process.put("consoleSize", Json::object({{"height", request.tty->rows}, {"width", request.tty->columns}}));
  if (confinement.oom_score_adj != 0) process.put("oomScoreAdj", confinement.oom_score_adj);
  if (!confinement.apparmor_profile.empty()) process.put("apparmorProfile", confinement.apparmor_profile);

  Json ceiling = Json::array();
  for (const std::string& name : capability_names_of(confinement.capabilities)) ceiling.append("CAP_" + name);
  const Json held = user.uid == 0 ? ceiling : Json::array();
  process.put("capabilities", Json::object({{"bounding", ceiling}, {"permitted", held}, {"effective", held}}));

  Json& limits = process.put("rlimits", Json::array());
  std::vector<ResourceLimit> wanted = confinement.limits;
  // A runtime in Go raises its own, and the workload would inherit that.
  if (rlimit ours{}; std::ranges::count(wanted, RLIMIT_NOFILE, &ResourceLimit::resource) == 0 &&
                     ::getrlimit(RLIMIT_NOFILE, &ours) == 0)
    wanted.push_back(
        {"nofile", RLIMIT_NOFILE, {static_cast<int64_t>(ours.rlim_cur), static_cast<int64_t>(ours.rlim_max)}});
  for (const ResourceLimit& each : wanted) {
    limits.append(
        Json::object({{"type", "RLIMIT_" + upper(each.name)}, {"soft", each.limit.soft}, {"hard", each.limit.hard}}));
  }
  return process;
}

Result<Json> oci_config(const ContainerPlan& plan, const MountedRoot& root, const OciOptions& options) {
  StartRequest start = plan.start;
  if (!options.init.empty() && !start.no_init) start.argv.insert(start.argv.begin(), {oci_init_path, "--"});
  Json config =
      Json::object({{"ociVersion", "1.0.2"},
                    {"root", Json::object({{"path", root.bundle + "/rootfs"}, {"readonly", start.read_only_root}})}});
  if (!start.uts_host && !start.hostname.empty()) config.put("hostname", start.hostname);
  config.put("process", BERTH_TRY(oci_process(start, plan.confinement, root.view)));
  config.put("mounts", BERTH_TRY(mounts_of(start, root, options.init)));
  config.put("linux", BERTH_TRY(linux_of(plan, root, options.cgroup)));
  if (plan.confinement.filtered && options.compiled_filter) {
    const std::string program = BERTH_TRY(read_file(cat("/proc/self/fd/", options.compiled_filter.get())));
    config.put("annotations", Json::object({{"run.oci.seccomp_bpf_data", base64_encode(program)}}));
  }
  return config;
}

// A quotation mark inside a string is escaped, so only a limit's own key can match.
std::string oci_text(const Json& config) {
  std::string text = config.text();
  for (const std::string key : {"\"soft\":", "\"hard\":"}) {
    for (size_t at = 0; (at = text.find(key + "-1", at)) != std::string::npos;)
      text.replace(at + key.size(), 2, cat(UINT64_MAX));
  }
  return text;
}

}  // namespace berth::container
