// SPDX-License-Identifier: Apache-2.0
#include "core/backends/discovery.hpp"

#include <set>

#include "core/backends/runner.hpp"
#include "internal/worker_pool.hpp"
#include "support/files.hpp"

namespace berth::backends {
namespace {

constexpr std::chrono::seconds time_to_load{5};
constexpr size_t parallel_trials = 8;

/// Loading a library runs it as root, so it is looked at first.
Result<PluginDescription> try_library(const std::string& runner, DiscoveredLibrary& candidate) {
  const std::string& path = candidate.path;
  const std::string real = BERTH_TRY(real_path(path));
  struct stat status {};
  if (::stat(real.c_str(), &status) != 0 || !S_ISREG(status.st_mode))
    return invalid("the library is not a regular file");
  if ((status.st_mode & S_IWOTH) != 0) return invalid("the library is writable by others (chmod o-w)");
  for (const std::string& folder : {parent_of(path), parent_of(real)}) {
    if (::stat(folder.c_str(), &status) == 0 && (status.st_mode & (S_IWOTH | S_ISVTX)) == S_IWOTH)
      return invalid("the library's folder is writable by others (chmod o-w ", folder, ')');
  }
  candidate.file = BERTH_TRY(LibraryFile::snapshot(path));
  return inspect_library(runner, candidate.file, time_to_load);
}

}  // namespace

Result<std::vector<DiscoveredLibrary>> discover_backends(const Strings& folders, const std::string& runner) {
  if (::access(runner.c_str(), X_OK) != 0) return cannot("run ", runner).within("berth is not completely installed");
  std::vector<DiscoveredLibrary> candidates;
  std::set<std::string> seen;
  for (const std::string& folder : folders) {
    const Strings names = BERTH_TRY(list_folder(folder).within("compute.plugin_dirs"));
    for (const std::string& name : names) {
      const std::string path = cat(folder, '/', name);
      if (!name.starts_with("libbackend_") || !name.ends_with(".so")) continue;
      if (seen.insert(real_path(path).value_or(path)).second) candidates.push_back({path, Error{}});
    }
  }
  {
    WorkerPool trials(parallel_trials);
    for (DiscoveredLibrary& candidate : candidates)
      trials.submit([&candidate, &runner] { candidate.description = try_library(runner, candidate); });
  }
  return candidates;
}

}  // namespace berth::backends
