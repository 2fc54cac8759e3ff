#include "plugins/docker/probe.hpp"

#include "support/image_config.hpp"
#include "support/text.hpp"

namespace berth::docker {

ProbeReply judge_engine(const Json& info, bool local) {
  if (info["OSType"].string() != "linux") return {.reason = "the engine does not run Linux containers"};
  const std::string security = join(strings_of(info["SecurityOptions"]));
  const bool remapped =
      security.find("name=rootless") != std::string::npos || security.find("name=userns") != std::string::npos;
  if (local && remapped) {
    return {.reason = "the engine runs containers in a user namespace, so they cannot join berth's network",
            .remedy = "set compute.backends.docker.local to false"};
  }
  Strings features = words(cat(
      "working_dir user hostname streams stdin tty log_limit labels network_none read_only_root tmpfs shm_bytes "
      "cap_add "
      "cap_drop ulimits volumes sysctls privileged no_init no_seccomp new_privileges ",
      local ? "network network_host hosts_file resolv_conf binds read_only_binds devices files" : "ports networks"));
  // The engine drops a limit that its kernel lacks, with only a warning.
  for (const auto& [feature, fact] :
       StringMap{{"memory_bytes", "MemoryLimit"}, {"cpu_millis", "CpuCfsQuota"}, {"pids_limit", "PidsLimit"}}) {
    if (info[fact].boolean()) features.push_back(feature);
  }
  const std::string& machine = info["Architecture"].string();
  return {.ready = true,
          .features = features,
          .platforms = {"linux/" + (machine == "x86_64"    ? "amd64"
                                    : machine == "aarch64" ? "arm64"
                                                           : machine)}};
}

ProbeReply explain_absence(const EngineAddress& address, const Error& why) {
  const char* remedy = why.system_code == EACCES ? "run berthd as root"
                       : address.socket.empty()
                           ? "check compute.backends.docker's host and tls, and that dockerd listens there"
                           : "start dockerd, or set compute.backends.docker.host";
  return {.reason = why.message, .remedy = remedy};
}

}  // namespace berth::docker
