// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <linux/filter.h>

#include <berth/fd.hpp>
#include <map>
#include <mutex>
#include <vector>

namespace berth::container {

using SeccompProgram = std::vector<sock_filter>;

/// The allow-list for a process with these capabilities.
Result<SeccompProgram> compile_seccomp(uint64_t capabilities, bool rare_sockets = false);

/// Compiled allow-lists of system calls. Compiling takes longer than a whole job, so each is made once. Any thread.
class SeccompFilters {
 public:
  /// A file that holds the BPF program. A capability unlocks the calls that are useless without it.
  /// `rare_sockets` is as in Confinement.
  Result<SharedFd> for_capabilities(uint64_t capabilities, bool rare_sockets = false);

 private:
  std::mutex mutex_;
  std::map<std::pair<uint64_t, bool>, SharedFd> compiled_;
};

}  // namespace berth::container
