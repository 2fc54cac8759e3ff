// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/model/job.hpp"

namespace berth {

/// The flags of `berth run` and `berth exec`, as they were typed.
struct RunFlags {
  Strings image_and_command;
  bool detach = false;
  bool interactive = false;
  bool tty = false;
  bool read_only = false;
  bool quiet = false;
  bool untrusted = false;
  bool init = false;  ///< The default, taken for the sake of scripts written for Docker.
  bool no_init = false;
  bool no_new_privileges = false;
  bool remove = false;  ///< Always done, and taken for the sake of scripts written for Docker.
  std::optional<std::string> entrypoint;
  std::string backend, runtime, platform, isolation, network, timeout, pull = "missing";
  std::string user, working_dir, hostname, stop_signal, stop_timeout;
  std::string memory, cpus, pids_limit, shm_size, disk, log_size, options, scope, idempotency_key, node, retries,
      replica;
  Strings env, env_files, volumes, tmpfs, devices, cap_add, cap_drop, ulimits, egress;
};

/// NAME=VALUE, or NAME for the value that this process has, if it has one.
void add_variable(StringMap& env, std::string_view entry);
/// NAME=SOFT[:HARD]
Result<> add_ulimit(std::map<std::string, Ulimit>& ulimits, std::string_view text);

/// Reads them as Docker does. Variables without a value, and relative paths, come from this process.
Result<JobSpec> job_spec_from(const RunFlags& flags);

/// Whether the source in a value of --volume is a volume's name, and not a path.
inline bool names_volume(std::string_view mount) { return !mount.starts_with('/') && !mount.starts_with('.'); }

}  // namespace berth
