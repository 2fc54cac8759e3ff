// SPDX-License-Identifier: Apache-2.0
#include "hosts/berth/front/run_flags.hpp"

#include <cstdlib>

#include "core/base/text_file.hpp"
#include "core/model/syntax/egress.hpp"
#include "core/model/syntax/short_syntax.hpp"
#include "core/model/syntax/units.hpp"
#include "support/files.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

Result<> read_environment(const RunFlags& flags, StringMap& env) {
  for (const std::string& path : flags.env_files) {
    const std::string text = BERTH_TRY(read_text_file(path).within("--env-file"));
    for (std::string_view rest = text; !rest.empty();) {
      const auto [line, after] = cut(rest, '\n');
      rest = after.value_or("");
      const std::string_view entry = line.substr(std::min(line.find_first_not_of(" \t"), line.size()));
      if (entry.empty() || entry.starts_with('#')) continue;
      const std::string name(cut(entry, '=').first);
      if (words(name) != Strings{name})
        return invalid(path, ": ", quote(name), " is not a variable's name; write NAME=VALUE");
      add_variable(env, entry);
    }
  }
  for (const std::string& entry : flags.env) add_variable(env, entry);
  return {};
}

Result<> add_bind(Sandbox& sandbox, const std::string& text) {
  Strings parts = split(text, ':');
  if (parts.size() < 2 || parts.size() > 3) return invalid(quote(text), " is not SOURCE:TARGET[:ro]");
  parts.resize(3, "rw");
  if (parts[2] != "ro" && parts[2] != "rw") return invalid(quote(parts[2]), " is neither ro nor rw");
  if (names_volume(text)) {
    sandbox.volumes.push_back({{}, parts[0], parts[1], parts[2] == "ro"});
    return {};
  }
  const std::string source = parts[0].starts_with('/') ? parts[0] : BERTH_TRY(real_path(parts[0]));
  (parts[2] == "ro" ? sandbox.read_only_binds : sandbox.binds).push_back({source, parts[1]});
  return {};
}

Result<> read_mounts(const RunFlags& flags, Sandbox& sandbox) {
  for (const std::string& text : flags.volumes) BERTH_TRY(add_bind(sandbox, text).within("--volume"));
  for (const std::string& text : flags.tmpfs) sandbox.tmpfs.push_back(BERTH_TRY(parse_tmpfs(text).within("--tmpfs")));
  for (const std::string& text : flags.devices)
    sandbox.devices.push_back(BERTH_TRY(parse_device(text).within("--device")));
  sandbox.read_only_root = flags.read_only;
  return {};
}

Result<int64_t> parse_count(std::string_view text) {
  if (const auto count = parse_integer<int64_t>(text)) return *count;
  return invalid(quote(text), " is not a whole number");
}

Result<int64_t> amount(std::string_view flag, const std::string& text, Result<int64_t> (*parse)(std::string_view)) {
  return text.empty() ? Result<int64_t>(0) : parse(text).within(flag);
}

Result<> read_limits(const RunFlags& flags, JobSpec& spec) {
  spec.memory_bytes = BERTH_TRY(amount("--memory", flags.memory, parse_bytes));
  spec.shm_bytes = BERTH_TRY(amount("--shm-size", flags.shm_size, parse_bytes));
  spec.disk_bytes = BERTH_TRY(amount("--disk", flags.disk, parse_bytes));
  if (!flags.log_size.empty())
    spec.log_limit = log_limit_of(BERTH_TRY(amount("--log-size", flags.log_size, parse_bytes)));
  spec.cpu_millis = BERTH_TRY(amount("--cpus", flags.cpus, parse_cpu_millis));
  spec.pids_limit = BERTH_TRY(amount("--pids-limit", flags.pids_limit, parse_count));
  spec.timeout_ms = BERTH_TRY(amount("--timeout", flags.timeout, parse_duration_ms));
  if (!flags.stop_timeout.empty())
    spec.stop_grace_ms = BERTH_TRY(amount("--stop-timeout", flags.stop_timeout, parse_duration_ms));
  for (const std::string& text : flags.ulimits) BERTH_TRY(add_ulimit(spec.ulimits, text));
  spec.cap_add = flags.cap_add;
  spec.cap_drop = flags.cap_drop;
  return {};
}

Result<> read_placement(const RunFlags& flags, JobSpec& spec) {
  spec.backend = flags.backend;
  BERTH_TRY(set_runtime(spec, flags.runtime).within("--runtime"));
  spec.platform = flags.platform;
  spec.scope = flags.scope;
  spec.constraints.node = flags.node;
  if (!contains(Strings{"missing", "always", "never"}, flags.pull))
    return invalid("--pull: ", quote(flags.pull), " is not one of missing, always, never");
  const auto retries = flags.retries.empty() ? 0 : parse_integer<int>(flags.retries);
  if (!retries) return invalid("--retries: ", quote(flags.retries), " is not a whole number");
  spec.retries = *retries;
  spec.idempotency_key = flags.idempotency_key;
  spec.untrusted = flags.untrusted;
  if (!flags.egress.empty()) spec.egress = BERTH_TRY(parse_egress(flags.egress).within("--egress"));
  if (flags.untrusted && !flags.egress.empty() && !spec.egress)
    return invalid("an untrusted job reaches only what --egress lists");
  if (!flags.isolation.empty()) spec.isolation = BERTH_TRY(enum_from<Isolation>(flags.isolation).within("--isolation"));
  if (!flags.options.empty()) spec.options.text = BERTH_TRY(Json::parse(flags.options).within("--options")).text();
  spec.network_none = flags.network == "none";
  spec.network_host = flags.network == "host";
  if (!contains(Strings{"", "default", "bridge", "none", "host"}, flags.network))
    return invalid("--network: ", quote(flags.network), " is not one of default, none, host");
  return {};
}

}  // namespace

void add_variable(StringMap& env, std::string_view entry) {
  const auto [key, value] = cut(entry, '=');
  const std::string name(key);
  if (value) {
    env[name] = *value;
  } else if (const char* ours = std::getenv(name.c_str())) {
    env[name] = ours;
  }
}

Result<> add_ulimit(std::map<std::string, Ulimit>& ulimits, std::string_view text) {
  const auto [name, limits] = cut(text, '=');
  ulimits[std::string(name)] = BERTH_TRY(parse_ulimit(limits.value_or("")).within("--ulimit ", name));
  return {};
}

Result<JobSpec> job_spec_from(const RunFlags& flags) {
  const Strings& words = flags.image_and_command;
  if (words.empty()) return invalid("run needs an image, as in `berth run IMAGE COMMAND`");
  if (words.front().starts_with('-')) {
    const bool is_for_services =
        contains(Strings{"-p", "--publish", "--name", "--restart"}, cut(words.front(), '=').first);
    return invalid("unknown flag ", quote(words.front()),
                   is_for_services ? "; that is for a service, in a Compose file" : "; see --help");
  }
  JobSpec spec;
  spec.image = words.front();
  if (words.size() > 1) spec.command.emplace(words.begin() + 1, words.end());
  if (flags.entrypoint) spec.entrypoint = flags.entrypoint->empty() ? Strings{} : Strings{*flags.entrypoint};
  if (flags.entrypoint == "" && !spec.command) spec.command.emplace();
  spec.user = flags.user;
  spec.working_dir = flags.working_dir;
  spec.hostname = flags.hostname;
  spec.stop_signal = flags.stop_signal;
  spec.open_stdin = flags.interactive;
  spec.init = flags.init;
  spec.no_init = flags.no_init;
  spec.no_new_privileges = flags.no_new_privileges;
  if (flags.tty) spec.tty = {24, 80};
  BERTH_TRY(read_environment(flags, spec.env));
  BERTH_TRY(read_mounts(flags, spec));
  BERTH_TRY(read_limits(flags, spec));
  BERTH_TRY(read_placement(flags, spec));
  BERTH_TRY(validate(spec));
  return spec;
}

}  // namespace berth
