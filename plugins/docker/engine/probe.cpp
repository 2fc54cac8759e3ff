// SPDX-License-Identifier: Apache-2.0
#include "plugins/docker/engine/probe.hpp"

#include "internal/image_config.hpp"
#include "internal/platform.hpp"
#include "support/journal.hpp"
#include "support/text.hpp"

namespace berth::docker {

ProbeReply judge_engine(const Json& info, bool local) {
  if (info["OSType"].string() != "linux") return {.reason = "the engine does not run Linux containers"};
  // Podman answers the same API. It also empties a log that reaches its limit, and gives 500 for a name that is taken.
  const bool is_podman = info.find("BuildahVersion") != nullptr;
  if (const Strings drivers = strings_of(info["Plugins"]["Log"]);
      is_podman || (!drivers.empty() && !contains(drivers, "local"))) {
    return {.reason = cat(is_podman ? "the engine is Podman, which" : "the engine",
                          " lacks Docker's log driver \"local\", so it would lose output"),
            .remedy = "use the native backend, or set compute.backends.docker.host to a Docker engine"};
  }
  const std::string security = join(strings_of(info["SecurityOptions"]));
  const bool remapped =
      security.find("name=rootless") != std::string::npos || security.find("name=userns") != std::string::npos;
  if (local && remapped) {
    return {.reason = "the engine runs containers in a user namespace, so they cannot join berth's network",
            .remedy = "set compute.backends.docker.local to false"};
  }
  Strings features = words(
      "working_dir user group_add hostname domain_name streams stdin tty log_limit no_log labels lasting_root "
      "network_none network_of pid_of ipc_of read_only_root tmpfs tmpfs_options shm_bytes volumes cap_add cap_drop "
      "ulimits oom_score_adj no_default_limits sysctls privileged no_init no_seccomp new_privileges device_rules");
  const Strings by_place = words(local ? "network network_host pid_host ipc_host uts_host hosts_file resolv_conf binds "
                                         "read_only_binds bind_propagation bind_seed volume_subpath devices files"
                                       : "ports networks");
  features.insert(features.end(), by_place.begin(), by_place.end());
  if (security.find("name=apparmor") != std::string::npos) features.emplace_back("apparmor_profile");
  if (local && has_journal()) features.emplace_back("journal");
  // The engine drops a limit that its kernel lacks, with only a warning.
  for (const auto& [feature, fact] : StringMap{{"memory_bytes", "MemoryLimit"},
                                               {"swap_bytes", "SwapLimit"},
                                               {"cpu_millis", "CpuCfsQuota"},
                                               {"cpu_shares", "CPUShares"},
                                               {"cpuset", "CPUSet"},
                                               {"pids_limit", "PidsLimit"}}) {
    if (info[fact].boolean()) features.push_back(feature);
  }
  ProbeReply reply{
      .ready = true, .features = features, .platforms = {"linux/" + architecture_of(info["Architecture"].string())}};
  if (!local) reply.unsupported = {operations::processes.name};
  return reply;
}

ProbeReply explain_absence(const EngineAddress& address, const Error& why) {
  if (why.is(engine_is_berth))
    return {.reason = why.message,
            .remedy = "use another backend, or set compute.backends.docker.host to dockerd's socket"};
  const char* remedy = why.system_code == EACCES ? "run berthd as root"
                       : address.socket.empty()
                           ? "check compute.backends.docker's host and tls, and that dockerd listens there"
                           : "start dockerd, or set compute.backends.docker.host";
  return {.reason = why.message, .remedy = remedy};
}

}  // namespace berth::docker
