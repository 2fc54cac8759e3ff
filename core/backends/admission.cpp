#include "core/backends/admission.hpp"

#include "core/policy/placement/backend_choice.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::backends {
namespace {

/// A library that cannot say its name goes by the one in its file's.
std::string name_in_file(const std::string& path) {
  const std::string file = base_name(path);
  return file.substr(0, file.rfind('.')).substr(file.find('_') + 1);
}

Admitted classify(const DiscoveredLibrary& candidate, const ComputeConfig& config) {
  if (!candidate.description) {
    return {{.name = name_in_file(candidate.path),
             .state = BackendState::rejected,
             .reason = candidate.description.error().message,
             .remedy = cat("replace or remove ", candidate.path),
             .path = candidate.path}};
  }
  const Manifest& manifest = candidate.description->manifest;
  const bool allowed = !config.allow || contains(*config.allow, manifest.name);
  return {{.name = manifest.name,
           .state = allowed ? BackendState::probing : BackendState::disabled,
           .reason = allowed ? "" : "the backend is not in compute.allow",
           .path = candidate.path,
           .version = manifest.version,
           .isolation = manifest.isolation,
           .priority = manifest.priority,
           .hosting = allowed ? std::optional(Hosting::daemon) : std::nullopt,
           .operations = candidate.description->operations},
          manifest,
          {"{}"}};
}

Result<> check_registry(std::span<const BackendStatus> backends, const ComputeConfig& config) {
  Strings conditions;
  for (const BackendStatus& backend : backends) {
    conditions.push_back(policy::describe_state(backend));
    if (const BackendStatus* first = policy::find_backend(backends, backend.name);
        backend.state != BackendState::rejected && first != &backend) {
      return invalid("two libraries are both called ", backend.name, ": ", first->path, " and ", backend.path,
                     "; remove one");
    }
  }
  for (const std::string& name : config.allow.value_or(Strings{}))
    BERTH_TRY(policy::check_loaded(backends, name).within("compute.allow"));
  if (!config.default_backend.empty())
    BERTH_TRY(policy::check_loaded(backends, config.default_backend).within("compute.default_backend"));
  if (!policy::loaded_names(backends).empty()) return {};
  return invalid("no allowed backend loaded: ",
                 backends.empty()
                     ? "no libbackend_*.so was found; install one, or name its folder in compute.plugin_dirs"
                     : join(conditions, "; "));
}

}  // namespace

Result<Admission> admit(const std::vector<DiscoveredLibrary>& candidates, const ComputeConfig& config) {
  Admission admission;
  for (const DiscoveredLibrary& candidate : candidates) admission.backends.push_back(classify(candidate, config));
  std::ranges::stable_sort(admission.backends, {}, [](const Admitted& it) { return it.status.name; });
  std::vector<BackendStatus> statuses;
  for (const Admitted& backend : admission.backends) statuses.push_back(backend.status);
  BERTH_TRY(check_registry(statuses, config));
  for (Admitted& backend : admission.backends) {
    const auto given = config.backends.find(backend.status.name);
    if (given == config.backends.end() || !backend.status.loaded()) continue;
    backend.settings = BERTH_TRY(given->second.settings(backend.manifest.settings_schema));
    backend.status.hosting = given->second.hosting;
  }

  // Removing a backend's package must not stop the node, but a misspelt name must not pass for that.
  for (const auto& [name, given] : config.backends) {
    if (policy::find_backend(statuses, name) != nullptr) continue;
    if (const auto meant = nearest(name, policy::loaded_names(statuses)))
      return invalid(given.place, ": there is no backend ", quote(name), suggestion(name, {*meant}));
    admission.warnings.push_back(cat(given.place, ": backend ", quote(name), " has settings but is not installed"));
  }
  return admission;
}

}  // namespace berth::backends
