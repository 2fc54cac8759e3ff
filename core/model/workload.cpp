// SPDX-License-Identifier: Apache-2.0
#include "core/model/workload.hpp"

#include <set>

#include "core/model/protocol/limits.hpp"
#include "core/model/syntax/egress.hpp"
#include "core/model/syntax/log_tag.hpp"
#include "core/model/syntax/names.hpp"
#include "core/model/syntax/units.hpp"
#include "internal/base64.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

/// Below these the kernel, or the workload's own start, fails in ways that do not point at the limit.
constexpr int64_t least_memory_bytes = int64_t{4} << 20;
constexpr int64_t least_cpu_millis = 10;
constexpr int64_t least_pids = 2;
constexpr int64_t longest_grace_ms = int64_t{365} * 24 * 3600 * 1000;

Result<> check_text(const WorkloadSpec& spec) {
  if (spec.env.size() > max_variables) return invalid("an environment holds at most ", max_variables, " variables");
  Strings texts{spec.user, spec.working_dir, join(spec.entrypoint.value_or(Strings{})),
                join(spec.command.value_or(Strings{}))};
  for (const auto& [name, value] : spec.env) {
    if (name.empty() || contains(name, '=')) return invalid(quote(name), " is not a name for an environment variable");
    texts.push_back(name + value);
  }
  for (const std::string& name : spec.unset_env)
    if (name.empty() || contains(name, '=')) return invalid(quote(name), " is not a name for an environment variable");
  for (const std::string& group : spec.group_add)
    if (group.empty() || printable(group) != group) return invalid(quote(group), " is not a group's name or number");
  if (contains(join(texts), '\0')) return invalid("a command, user, folder or environment variable holds a zero byte");
  for (const std::string& name : {spec.hostname, spec.domain_name}) {
    if (name.empty() || (name.size() <= 64 && consists_of(lower(name), "abcdefghijklmnopqrstuvwxyz0123456789.-_")))
      continue;
    return invalid(quote(name), " is not a host name: use up to 64 letters, digits, '.' and '-'");
  }
  if (spec.uts_host && !(spec.hostname + spec.domain_name).empty())
    return invalid("uts: host cannot be combined with hostname or domainname");
  return {};
}

Result<> check_absolute(std::string_view what, const std::string& path) {
  if (path.starts_with('/') && !contains(path, '\0')) return {};
  return invalid(what, ' ', quote(path), " must be an absolute path");
}

Result<> check_tmpfs(const Tmpfs& tmpfs) {
  if (tmpfs.bytes < 0 || tmpfs.percent < 0 || tmpfs.percent > 100 || (tmpfs.bytes != 0 && tmpfs.percent != 0))
    return invalid("the size of a tmpfs is either bytes, or up to 100 percent");
  for (const std::string& flag : tmpfs.flags) {
    if (!contains(words("ro suid dev noatime nodiratime strictatime sync dirsync"), flag))
      return invalid(quote(flag), " is not a flag for a tmpfs");
  }
  return {};
}

Result<> check_mounts(const Sandbox& sandbox) {
  std::set<std::string> targets;
  const auto claim = [&targets](const std::string& target) -> Result<> {
    BERTH_TRY(check_absolute("the mount target", target));
    if (clean_path(target).empty()) return invalid("nothing can be mounted on /");
    if (!targets.insert(clean_path(target)).second) return invalid("two mounts have the target ", quote(target));
    return {};
  };
  const auto claim_with_sources = [&claim](const auto& mounts) -> Result<> {
    for (const auto& mount : mounts) {
      BERTH_TRY(check_absolute("the mount source", mount.source));
      BERTH_TRY(claim(mount.target));
    }
    return {};
  };
  BERTH_TRY(claim_with_sources(sandbox.binds));
  BERTH_TRY(claim_with_sources(sandbox.read_only_binds));
  BERTH_TRY(claim_with_sources(sandbox.devices));
  for (const Tmpfs& tmpfs : sandbox.tmpfs) {
    BERTH_TRY(claim(tmpfs.target));
    BERTH_TRY(check_tmpfs(tmpfs));
  }
  for (const VolumeMount& volume : sandbox.volumes) {
    if (!volume.name.empty() && !is_volume_name(volume.name))
      return invalid(quote(volume.name), " is not a name for a volume");
    if (!volume.project.empty() && (!is_project_name(volume.project) || volume.name.empty()))
      return invalid("a volume of another project needs that project's name, and its own");
    if (volume.subpath.starts_with('/') || contains(volume.subpath, '\0') || contains(split(volume.subpath, '/'), ".."))
      return invalid("the subpath ", quote(volume.subpath), " must be a relative path that stays inside the volume");
    BERTH_TRY(claim(volume.target));
  }
  for (const PlacedFile& file : sandbox.files) {
    BERTH_TRY(claim(file.target));
    if (!file.source.empty()) return invalid("a file takes no source here; give a service file_sources");
    BERTH_TRY(base64_decode(file.content_b64).within("the content for ", quote(file.target)));
  }
  for (const Device& device : sandbox.devices)
    if (!consists_of(device.access, "rwm")) return invalid(quote(device.access), " is not some of the letters rwm");
  return {};
}

Result<> check_limits(const Sandbox& sandbox) {
  if (sandbox.memory_bytes != 0 && sandbox.memory_bytes < least_memory_bytes)
    return invalid("a memory limit must be at least ", format_bytes(least_memory_bytes), "; write it like 256m");
  if (sandbox.cpu_millis != 0 && sandbox.cpu_millis < least_cpu_millis)
    return invalid("a CPU limit must be at least 0.01 of a core");
  if (sandbox.pids_limit < -1 || (sandbox.pids_limit > 0 && sandbox.pids_limit < least_pids))
    return invalid("a limit on processes must be at least ", least_pids, ", since the init is one, or -1 for none");
  if (sandbox.log_limit && (sandbox.log_limit->file_bytes < 1024 || sandbox.log_limit->files < 1))
    return invalid("a log keeps at least one file of at least 1 KiB");
  if (sandbox.shm_bytes < 0 || sandbox.disk_bytes < 0)
    return invalid("the size of /dev/shm or of the disk cannot be negative");
  if (sandbox.network_host && sandbox.network_none) return invalid("the network cannot be both host and none");
  if (sandbox.cpu_shares != 0 && (sandbox.cpu_shares < 2 || sandbox.cpu_shares > 262'144))
    return invalid("cpu_shares must be between 2 and 262144");
  if (sandbox.swap_bytes < -1 || sandbox.swap_bytes > INT64_MAX - sandbox.memory_bytes ||
      (sandbox.swap_bytes != 0 && sandbox.memory_bytes == 0))
    return invalid("a limit on swap is a size, or -1 for none, and needs a limit on memory");
  if (sandbox.oom_score_adj < -1000 || sandbox.oom_score_adj > 1000)
    return invalid("oom_score_adj must be between -1000 and 1000");
  for (const std::string& range : split(sandbox.cpuset, ','))
    if (!parse_number_range(range)) return invalid(quote(sandbox.cpuset), " is not a cpuset like 0-2,4");
  return {};
}

Strings resolve_argv(const WorkloadSpec& spec, const ImageConfig& image) {
  Strings argv = spec.entrypoint.value_or(image.entrypoint);
  // The image's command is written for the image's entrypoint, so it goes when another takes that one's place.
  const bool replaced = spec.entrypoint && !spec.entrypoint->empty();
  const Strings command = spec.command.value_or(replaced ? Strings{} : image.command);
  argv.insert(argv.end(), command.begin(), command.end());
  return argv;
}

Strings resolve_env(const WorkloadSpec& spec, const ImageConfig& image, const std::string& hostname) {
  StringMap merged{{"PATH", usual_path}};
  if (!hostname.empty()) merged["HOSTNAME"] = hostname;
  if (spec.tty) merged["TERM"] = "xterm";
  for (const std::string& entry : image.env)
    if (const auto [name, value] = cut(entry, '='); value) merged[std::string(name)] = *value;
  for (const std::string& name : spec.unset_env) merged.erase(name);
  for (const auto& [name, value] : spec.env) merged[name] = value;
  Strings env;
  for (const auto& [name, value] : merged) env.push_back(cat(name, '=', value));
  return env;
}

}  // namespace

Result<> set_runtime(WorkloadSpec& spec, const std::string& runtime) {
  constexpr std::string_view dockers_default = "runc";
  const std::string name(runtime == "io.containerd.runc.v2" ? dockers_default : runtime);
  if (name.empty() || name == spec.backend) return {};
  if (!spec.backend.empty())
    return invalid("the runtime ", quote(runtime), " is not the backend ", quote(spec.backend), "; keep one of them");
  (name == dockers_default ? spec.preferred_backend : spec.backend) = name;
  return {};
}

Result<> set_security_option(WorkloadSpec& spec, const std::string& text) {
  std::string option = text;
  std::ranges::replace(option, '=', ':');
  const auto [name, value] = cut(option, ':');
  const bool on = contains(words("1 t T true True TRUE"), value.value_or("true"));
  if (name == "no-new-privileges" && (on || contains(words("0 f F false False FALSE"), *value))) {
    spec.no_new_privileges = on;
    spec.new_privileges = !on;
  } else if (option == "seccomp:unconfined") {
    spec.no_seccomp = true;
  } else if (name == "apparmor" && !value.value_or("").empty()) {
    spec.apparmor_profile = text.substr(name.size() + 1);
  } else if (option != "label:disable" && option != "disable") {
    // berth applies no SELinux label, so asking for none is honoured. A client sends a whole seccomp profile.
    constexpr size_t longest_shown = 100;
    return invalid(quote(text.substr(0, longest_shown)), " is not supported");
  }
  return {};
}

Result<> validate(const WorkloadSpec& spec) {
  BERTH_TRY(check_text(spec));
  if (spec.init && spec.no_init) return invalid("init and no_init cannot both be set");
  if (spec.new_privileges && spec.no_new_privileges)
    return invalid("new_privileges and no_new_privileges cannot both be set");
  if (!spec.working_dir.empty()) BERTH_TRY(check_absolute("the working folder", spec.working_dir));
  if (!spec.stop_signal.empty()) BERTH_TRY(parse_signal(spec.stop_signal));
  if (spec.journal_tag) BERTH_TRY(expand_log_tag(*spec.journal_tag, {}));
  if (const int64_t grace = spec.stop_grace_ms.value_or(0); grace < 0 || grace > longest_grace_ms)
    return invalid("the time to stop in must be between zero and a year");
  if (spec.egress) BERTH_TRY(AllowList::parse(*spec.egress).within("egress"));
  BERTH_TRY(check_mounts(spec));
  return check_limits(spec);
}

StartRequest request_from(const WorkloadSpec& spec) {
  StartRequest request;
  static_cast<Sandbox&>(request) = spec;
  request.user = spec.user;
  request.working_dir = spec.working_dir;
  request.hostname = spec.hostname;
  request.open_stdin = spec.open_stdin;
  request.tty = spec.tty;
  request.options = spec.options;
  request.domain_name = spec.domain_name;
  // A backend that knows nothing of AppArmor applies no profile, so `unconfined` needs no feature.
  if (spec.apparmor_profile != unconfined_profile) request.apparmor_profile = spec.apparmor_profile;
  if (spec.journal_tag) request.journal = {{"SYSLOG_IDENTIFIER", *spec.journal_tag}};
  return request;
}

Result<StartRequest> resolve_start(const WorkloadSpec& spec, const ImageConfig& image, const std::string& id,
                                   const std::string& default_hostname, const Strings& features) {
  StartRequest request = request_from(spec);
  request.id = id;
  request.argv = resolve_argv(spec, image);
  if (request.argv.empty() && spec.image.empty()) return invalid("work with no image needs a command");
  if (request.argv.empty()) return invalid("image ", spec.image, " has no command of its own; give one after its name");
  if (request.user.empty()) request.user = image.user;
  if (request.working_dir.empty() && !clean_path(image.working_dir).empty())
    request.working_dir = cat('/', clean_path(image.working_dir));
  if (request.hostname.empty() && !spec.network_host && !spec.uts_host && contains(features, "hostname"))
    request.hostname = default_hostname;
  request.env = resolve_env(spec, image, request.hostname);
  return request;
}

Strings default_features(const WorkloadSpec& spec, Defaults defaults, bool is_service) {
  Strings features;
  if (is_service) features.emplace_back("lasting_root");
  if (spec.apparmor_profile == unconfined_profile) features.emplace_back("apparmor_profile");
  if (is_service && defaults != Defaults::strict && !spec.init) features.emplace_back("no_init");
  if (defaults == Defaults::trusted && !spec.no_new_privileges) features.emplace_back("new_privileges");
  if (is_service && defaults == Defaults::trusted) features.emplace_back("no_default_limits");
  if (is_service && defaults == Defaults::trusted && spec.memory_bytes > 0 && spec.swap_bytes == 0 && !spec.no_swap)
    features.emplace_back("swap_bytes");
  return features;
}

Result<StopPolicy> resolve_stop(const WorkloadSpec& spec, const ImageConfig& image) {
  StopPolicy policy;
  const std::string& name = spec.stop_signal.empty() ? image.stop_signal : spec.stop_signal;
  if (!name.empty()) policy.signal = BERTH_TRY(parse_signal(name).within("the stop signal"));
  policy.grace_ms = spec.stop_grace_ms.value_or(policy.grace_ms);
  return policy;
}

Result<> check_room(const Resources& resources, const Resources& free) {
  const Resources left{std::max<int64_t>(free.memory_bytes, 0), std::max<int64_t>(free.cpu_millis, 0)};
  if (resources.memory_bytes > left.memory_bytes) {
    return fail(Status::conflict, "the node has too little capacity: the work needs ",
                format_bytes(resources.memory_bytes), " of memory, and ", format_bytes(left.memory_bytes), " is free");
  }
  if (resources.cpu_millis > left.cpu_millis) {
    return fail(Status::conflict, "the node has too little capacity: the work reserves ", resources.cpu_millis,
                " thousandths of a CPU core, and ", left.cpu_millis, " are free");
  }
  return {};
}

Strings uncovered_volumes(const Sandbox& sandbox, const ImageConfig& config) {
  std::set<std::string> covered{""};
  const auto cover = [&covered](const auto& mounts) {
    for (const auto& mount : mounts) covered.insert(clean_path(mount.target));
  };
  cover(sandbox.volumes);
  cover(sandbox.binds);
  cover(sandbox.read_only_binds);
  cover(sandbox.tmpfs);
  Strings paths;
  for (const std::string& path : config.volumes)
    if (covered.insert(clean_path(path)).second) paths.push_back(cat('/', clean_path(path)));
  return paths;
}

Strings named_volumes(const std::string& project, const WorkloadSpec& spec) {
  Strings names;
  for (const VolumeMount& volume : spec.volumes)
    if (!volume.name.empty()) names.push_back(cat(volume.project.empty() ? project : volume.project, '/', volume.name));
  return names;
}

}  // namespace berth
