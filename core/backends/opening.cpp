// SPDX-License-Identifier: Apache-2.0
#include "core/backends/opening.hpp"

#include "core/backends/call_guard.hpp"
#include "core/backends/discovery.hpp"
#include "core/backends/last_words.hpp"
#include "core/backends/library.hpp"
#include "core/backends/runner.hpp"
#include "core/backends/trace.hpp"
#include "core/base/digest.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::backends {
namespace {

std::string runner_in(const BackendEnvironment& environment) { return environment.helper_dir + "/berth-plugin-runner"; }

std::string crash_record_of(const std::string& backend, const BackendEnvironment& environment) {
  return cat(environment.data_dir, "/backends/", backend, ".crash");
}

/// Under another name a library is another owner, so that neither opening takes the other's instances for its own.
std::string owner_for(const BackendStatus& backend, const std::string& node) {
  if (backend.library.empty()) return node;
  const std::string digest = digest_of(cat(node, '/', backend.name));
  return digest.substr(digest.size() - node.size());
}

/// Beside the helpers, unless the packager has put those in a libexec folder.
Result<std::string> own_backend_folder(const BackendEnvironment& environment) {
  const std::string beside = environment.helper_dir + "/backends";
  return exists(beside) ? beside : real_path(environment.helper_dir + "/" BERTH_HELPERS_TO_BACKENDS);
}

/// Where a machine's administrator installs backends for a berth that its distribution has installed.
Strings local_backend_folders(const BackendEnvironment& environment) {
  if (!environment.helper_dir.starts_with("/usr/lib")) return {};
  const std::string alike = cat("/usr/local/", environment.helper_dir.substr(5), "/" BERTH_HELPERS_TO_BACKENDS);
  Strings folders{"/usr/local/lib/berth/backends", cat('/', clean_path(alike))};
  std::erase_if(folders, std::not_fn(exists));
  return folders;
}

Result<std::vector<DiscoveredLibrary>> discover_all(const ComputeConfig& config,
                                                    const BackendEnvironment& environment) {
  Strings folders = config.plugin_dirs;
  if (const auto own = own_backend_folder(environment)) folders.insert(folders.begin(), *own);
  auto found = BERTH_TRY(discover_backends(folders, runner_in(environment)));
  // A second installation of berth may be there, whose backends must not clash with these.
  for (DiscoveredLibrary& local :
       discover_backends(local_backend_folders(environment), runner_in(environment)).value_or({})) {
    const auto has_its_name = [&local](const DiscoveredLibrary& it) {
      return base_name(it.path) == base_name(local.path);
    };
    if (std::ranges::none_of(found, has_its_name)) found.push_back(std::move(local));
  }
  return found;
}

}  // namespace

Result<Admission> survey_backends(const ComputeConfig& config, const BackendEnvironment& environment) {
  if (environment.linked) return admit({{{}, environment.linked->description}}, config);
  Admission admission = BERTH_TRY(admit(BERTH_TRY(discover_all(config, environment)), config));
  for (Admitted& backend : admission.backends) {
    const std::string record = crash_record_of(backend.status.name, environment);
    const auto crash = recorded_crash(record, backend.file);
    if (!crash || backend.status.hosting != Hosting::daemon) continue;
    backend.status.hosting = Hosting::process;
    backend.status.reason = cat("the backend is hosted in a runner, since it ended the daemon with ", *crash,
                                "; that holds until its library changes, or you remove ", record);
    admission.warnings.push_back(cat("backend ", backend.status.name, ": ", backend.status.reason));
  }
  return admission;
}

Result<WatchedPlugin> open_backend(const Admitted& admitted, const BackendEnvironment& environment,
                                   const ServiceProviders& providers, std::function<void()> lost) {
  const std::string& name = admitted.status.name;
  const bool is_trial = !environment.trial_folder.empty();
  const OpenRequest request{admitted.settings, owner_for(admitted.status, environment.owner),
                            cat(is_trial ? environment.trial_folder : environment.data_dir, "/backends/", name), name};
  BERTH_TRY(make_folders(request.folder));
  WatchedPlugin opened{.stall_timeout = admitted.stall_timeout};
  const CallTrace trace(name, admitted.trace);
  const CallGuard guard(admitted.manifest);
  NamedCall services = trace.of_services(guard.of_services(host_services(admitted.manifest, providers)));
  if (opened.stall_timeout.count() > 0) services = opened.activity->watch(std::move(services));

  std::unique_ptr<Plugin> plugin;
  if (environment.linked) {
    plugin = environment.linked->open(services);
  } else if (is_trial || admitted.status.hosting == Hosting::process) {
    plugin = host_in_runner(runner_in(environment), admitted.file, request, services, std::move(lost));
  } else {
    expect_crashes();
    const berth_backend* library = BERTH_TRY(load_library(admitted.file));
    BERTH_TRY(describe_backend(library));  // One that is not copied may have been replaced since its trial.
    watch_library(name, admitted.file, reinterpret_cast<const void*>(library->operations->run),
                  crash_record_of(name, environment));
    plugin = host_locally(*library, request, services);
  }
  opened.plugin = trace.of_operations(guard.of_operations(std::move(plugin)));
  return opened;
}

}  // namespace berth::backends
