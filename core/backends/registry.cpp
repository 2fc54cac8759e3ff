#include "core/backends/registry.hpp"

#include "core/backends/discovery.hpp"
#include "core/backends/library.hpp"
#include "core/backends/runner.hpp"
#include "core/log/log.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

constexpr auto probe_time = 10s;
constexpr std::chrono::milliseconds probe_when_ready = 30s;
constexpr std::chrono::milliseconds first_retry = 250ms;
constexpr std::chrono::milliseconds slowest_retry = 5s;

std::string runner_in(const BackendEnvironment& environment) { return environment.helper_dir + "/berth-plugin-runner"; }

}  // namespace

Result<> Registry::load(const ComputeConfig& config, const BackendEnvironment& environment) {
  Strings folders = config.plugin_dirs;
  if (const std::string built_in = environment.helper_dir + "/backends"; exists(built_in)) {
    folders.insert(folders.begin(), built_in);
  }
  const Admission admission = BERTH_TRY(admit(BERTH_TRY(discover_backends(folders, runner_in(environment))), config));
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
    const KeeperSettings settings{environment.helper_dir + "/berth-keeper",
                                  cat(environment.data_dir, "/keepers/", name), environment.data_dir + "/logs",
                                  environment.open_files};
    backend.keepers = std::make_unique<Keepers>(settings, loop_, changed);
    BERTH_TRY(backend.keepers->recover());
  }
  const OpenRequest request{admitted.settings, environment.owner, cat(environment.data_dir, "/backends/", name)};
  BERTH_TRY(make_folders(request.folder));
  const NamedCall services = host_services(
      backend.manifest, {backend.keepers.get(), environment.images, environment.network, changed_elsewhere});

  std::unique_ptr<Plugin> plugin;
  if (admitted.status.hosting == Hosting::process) {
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
  ProbeReply verdict{.reason = cat("it lacks ", join(missing), ", which compute.require lists"),
                     .remedy = "leave it out of compute.allow"};
  meets_floor_ = invalid("backend ", backend.manifest.name, ": ", verdict.reason, "; ", verdict.remedy);
  return verdict;
}

void Registry::record_probe(LoadedBackend& backend, const ProbeReply& reply) {
  BackendStatus& status = statuses_[backend.row];
  const BackendState state = reply.ready ? BackendState::ready : BackendState::unavailable;
  const std::string reason = reply.ready ? "" : reply.reason.empty() ? "its probe gave no reason" : reply.reason;
  if (state != status.state || reason != status.reason) {
    log::write(reply.ready ? LogLevel::info : LogLevel::warning,
               cat("backend ", status.name, " is ", name_of(state), reply.ready ? "" : ": ", reason));
  }
  status.state = state;
  status.reason = reason;
  status.remedy = reply.ready ? "" : reply.remedy;
  status.features = reply.features;
  status.platforms = reply.platforms.empty() ? Strings{node_platform()} : reply.platforms;
  if (!backend.manifest.options_schema.empty() && !contains(status.features, "options")) {
    status.features.emplace_back("options");
  }
}

bool Registry::any_needs(std::string_view service) const {
  return std::any_of(loaded_.begin(), loaded_.end(),
                     [service](const auto& entry) { return contains(entry.second.manifest.services, service); });
}

LoadedBackend* Registry::find(const std::string& name) {
  const auto found = loaded_.find(name);
  return found != loaded_.end() ? &found->second : nullptr;
}

void Registry::choose(const Wish& wish, const std::function<void(Result<LoadedBackend*>)>& done) {
  const auto choice = choose_backend(statuses_, default_backend_, wish);
  if (!choice) return done(choice.error());
  if (*choice) return done(find(**choice));
  after_next_probe([this, wish, done] { choose(wish, done); });
}

void Registry::close() {
  const Deadline deadline = Deadline::in(1s);
  for (auto& [name, backend] : loaded_) {
    if (backend.dispatcher) backend.dispatcher->close(deadline);
  }
}

}  // namespace berth
