#include "core/backends/registry.hpp"

#include "core/backends/library.hpp"
#include "core/backends/runner.hpp"
#include "core/base/log.hpp"
#include "core/model/syntax/short_syntax.hpp"
#include "support/text.hpp"

namespace berth::backends {
namespace {

using namespace std::chrono_literals;

constexpr auto time_to_load = 5s;
constexpr size_t parallel_trials = 8;
constexpr auto probe_time = 10s;
constexpr std::chrono::milliseconds probe_when_ready = 30s;
constexpr std::chrono::milliseconds first_retry = 250ms;
constexpr std::chrono::milliseconds slowest_retry = 5s;

std::string runner_in(const BackendEnvironment& environment) { return environment.helper_dir + "/berth-plugin-runner"; }

/// Loading a library runs it as root, so it is looked at first.
Result<PluginDescription> try_library(const std::string& runner, const std::string& path) {
  const std::string real = BERTH_TRY(real_path(path));
  struct stat status {};
  if (::stat(real.c_str(), &status) != 0 || !S_ISREG(status.st_mode))
    return invalid("the library is not a regular file");
  if ((status.st_mode & S_IWOTH) != 0) return invalid("the library is writable by others (chmod o-w)");
  for (const std::string& folder : {parent_of(path), parent_of(real)}) {
    if (::stat(folder.c_str(), &status) == 0 && (status.st_mode & (S_IWOTH | S_ISVTX)) == S_IWOTH)
      return invalid("the library's folder is writable by others (chmod o-w ", folder, ')');
  }
  return inspect_library(runner, path, time_to_load);
}

/// Finds each libbackend_*.so in the folders and tries it in a runner. A file that is reached twice counts once.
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
      trials.submit([&candidate, &runner] { candidate.description = try_library(runner, candidate.path); });
  }
  return candidates;
}

}  // namespace

Result<> Registry::load(const ComputeConfig& config, const BackendEnvironment& environment) {
  Strings folders = config.plugin_dirs;
  if (const std::string built_in = environment.helper_dir + "/backends"; exists(built_in))
    folders.insert(folders.begin(), built_in);
  const auto found = environment.linked ? std::vector{DiscoveredLibrary{{}, environment.linked->description}}
                                        : BERTH_TRY(discover_backends(folders, runner_in(environment)));
  const Admission admission = BERTH_TRY(admit(found, config));
  for (const std::string& warning : admission.warnings) log::warning(warning);
  default_backend_ = config.default_backend;
  floor_ = config.require;
  for (const Admitted& admitted : admission.backends) {
    const BackendStatus& status = statuses_.emplace_back(admitted.status);
    if (status.state == BackendState::rejected) log::warning(status.path, " is rejected: ", status.reason);
    if (!status.loaded()) continue;
    LoadedBackend& backend = loaded_[status.name] = {statuses_.size() - 1, admitted.manifest};
    BERTH_TRY(open(backend, admitted, environment).within("backend ", status.name));
  }
  for (auto& [name, backend] : loaded_) probe(backend);
  return {};
}

Result<> Registry::open(LoadedBackend& backend, const Admitted& admitted, const BackendEnvironment& environment) {
  const std::string& name = backend.manifest.name;
  const auto changed = [this, name, &backend](const std::string& id) {
    // Not at once, or a plugin that crashes in its probe would spin.
    if (id.empty() && backend.next_probe) backend.next_probe = loop_.after(100ms, [this, &backend] { probe(backend); });
    if (changed_) changed_(name, id);
  };
  const auto changed_elsewhere = [this, changed](const std::string& id) { loop_.post([changed, id] { changed(id); }); };
  if (environment.images != nullptr && contains(backend.manifest.services, "keeper")) {
    const keeper::KeeperSettings settings{environment.helper_dir + "/berth-keeper",
                                          cat(environment.data_dir, "/keepers/", name), environment.data_dir + "/logs",
                                          environment.open_files};
    backend.keepers = std::make_unique<keeper::Keepers>(settings, loop_, changed);
    BERTH_TRY(backend.keepers->recover());
  }
  const OpenRequest request{admitted.settings, environment.owner, cat(environment.data_dir, "/backends/", name)};
  BERTH_TRY(make_folders(request.folder));
  const NamedCall services = host_services(
      backend.manifest, {backend.keepers.get(), environment.images, environment.network, changed_elsewhere});

  std::unique_ptr<Plugin> plugin;
  if (environment.linked) {
    plugin = environment.linked->open(services);
  } else if (admitted.status.hosting == Hosting::process) {
    plugin = host_in_runner(runner_in(environment), admitted.status.path, request, services,
                            [changed_elsewhere] { changed_elsewhere({}); });
  } else {
    const berth_backend* library = BERTH_TRY(load_library(admitted.status.path));
    BERTH_TRY(describe_backend(library));  // The file may have been replaced since its trial.
    plugin = host_locally(*library, request, services);
  }
  backend.dispatcher = std::make_unique<Dispatcher>(std::move(plugin), loop_);
  return {};
}

void Registry::probe(LoadedBackend& backend) {
  backend.next_probe.reset();
  // No instance id has a space.
  backend.dispatcher->call(operations::probe, " probe", {}, probe_time, [this, &backend](Result<ProbeReply> reply) {
    record_probe(backend, reply ? held_to_floor(backend, *reply) : ProbeReply{.reason = reply.error().message});
    const bool ready = reply && reply->ready;
    backend.probe_delay = ready ? 0ms : std::clamp(backend.probe_delay * 2, first_retry, slowest_retry);
    backend.next_probe =
        loop_.after(ready ? probe_when_ready : backend.probe_delay, [this, &backend] { probe(backend); });
    for (const auto& waiter : std::exchange(waiting_, {})) waiter();
  });
}

ProbeReply Registry::held_to_floor(const LoadedBackend& backend, ProbeReply reply) {
  Strings missing = floor_;
  std::erase_if(missing, [&](const std::string& feature) {
    return contains(reply.features, feature) || (feature == "options" && !backend.manifest.options_schema.empty());
  });
  if (!reply.ready || missing.empty()) return reply;
  ProbeReply verdict{.reason = cat("the backend lacks ", join(missing), ", which compute.require lists"),
                     .remedy = "leave it out of compute.allow"};
  meets_floor_ = invalid("backend ", backend.manifest.name, ": ", verdict.reason, "; ", verdict.remedy);
  return verdict;
}

void Registry::record_probe(LoadedBackend& backend, const ProbeReply& reply) {
  BackendStatus& status = statuses_[backend.row];
  const BackendState state = reply.ready ? BackendState::ready : BackendState::unavailable;
  const std::string reason = reply.ready            ? ""
                             : reply.reason.empty() ? "the backend's probe gave no reason"
                                                    : reply.reason;
  if (state != status.state || reason != status.reason) {
    log::write(reply.ready ? LogLevel::info : LogLevel::warning,
               cat("backend ", status.name, " is ", name_of(state), reply.ready ? "" : ": ", reason));
  }
  status.state = state;
  status.reason = reason;
  status.remedy = reply.ready ? "" : reply.remedy;
  status.features = reply.features;
  status.platforms = reply.platforms.empty() ? Strings{node_platform()} : reply.platforms;
  if (!backend.manifest.options_schema.empty() && !contains(status.features, "options"))
    status.features.emplace_back("options");
}

bool Registry::any_needs(std::string_view service) const {
  return std::ranges::any_of(loaded_, [&](const auto& it) { return contains(it.second.manifest.services, service); });
}

LoadedBackend* Registry::find(const std::string& name) {
  const auto found = loaded_.find(name);
  return found != loaded_.end() ? &found->second : nullptr;
}

void Registry::choose(const policy::BackendRequirements& requirements,
                      const std::function<void(Result<LoadedBackend*>)>& done) {
  const auto choice = policy::choose_backend(statuses_, default_backend_, requirements);
  if (!choice) return done(choice.error());
  if (*choice) return done(find(**choice));
  after_next_probe([this, requirements, done] { choose(requirements, done); });
}

void Registry::close() {
  const Deadline deadline = Deadline::in(1s);
  for (auto& [name, backend] : loaded_) {
    if (backend.dispatcher) backend.dispatcher->close(deadline);
  }
}

}  // namespace berth::backends
