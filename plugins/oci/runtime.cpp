// SPDX-License-Identifier: Apache-2.0
#include "runtime.hpp"

#include "support/container/apparmor.hpp"
#include "support/files.hpp"
#include "support/journal.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace berth::oci {

Result<std::string> find_runtime(const Strings& candidates) {
  for (const std::string& name : candidates) {
    Strings paths = split(*cut(runtime_path, '=').second, ':');
    for (std::string& path : paths) path += '/' + name;
    for (const std::string& path : name.starts_with('/') ? Strings{name} : paths) {
      if (::access(path.c_str(), X_OK) == 0) return path;
    }
  }
  return fail(Status::unavailable, "there is no program ", printable(join(candidates, " or ")));
}

Result<IdentifiedRuntime> identify(const std::string& path, const Strings& arguments, const Deadline& deadline) {
  // With the arguments, so that a wrong one is named. The usage that follows that is left out.
  Strings question{path};
  question.insert(question.end(), arguments.begin(), arguments.end());
  question.emplace_back("--version");
  const auto said = output_of(question, deadline);
  if (!said)
    return fail(Status::unavailable, printable(join(question, " ")), ": ", cut(said.error().message, '\n').first);
  const Strings line = words(cut(*said, '\n').first);
  IdentifiedRuntime found{{{path}}, base_name(path)};
  // Such as "runc version 1.1.5".
  if (const auto label = std::ranges::find(line, "version"); label != line.begin() && line.end() - label > 1) {
    found.name = join({line.begin(), label}, " ");
    found.version = label[1];
  }
  Runtime& runtime = found.runtime;
  for (const Family family : {Family::runc, Family::crun, Family::gvisor}) {
    if (!found.version.empty() && found.name == name_of(family)) runtime.family = family;
  }
  if (runtime.family == Family::crun) runtime.command.emplace_back("--cgroup-manager=disabled");
  // With an overlay of its own, runsc would keep the workload's writes from a lasting root.
  if (runtime.family == Family::gvisor)
    runtime.command.insert(runtime.command.end(), {"--ignore-cgroups", "--overlay2=none"});
  runtime.command.insert(runtime.command.end(), arguments.begin(), arguments.end());
  return found;
}

Strings features_of(Family family) {
  std::string features =
      "working_dir user group_add hostname streams stdin tty log_limit no_log network network_none hosts_file "
      "resolv_conf lasting_root read_only_root binds read_only_binds bind_seed volumes volume_subpath files cap_add "
      "cap_drop ulimits no_init no_seccomp tmpfs shm_bytes ";
  // gVisor has a kernel of its own, which lacks these or does not show that it has them.
  if (family != Family::gvisor) features += "domain_name tmpfs_options sysctls oom_score_adj new_privileges ";
  if (family != Family::gvisor && container::has_apparmor()) features += "apparmor_profile ";
  if (has_journal()) features += "journal ";
  // These mean something only if the workload is a process of the node's.
  if (family == Family::runc || family == Family::crun)
    features +=
        "network_host network_of pid_host pid_of ipc_host ipc_of uts_host devices device_rules privileged "
        "bind_propagation";
  return words(features);
}

}  // namespace berth::oci
