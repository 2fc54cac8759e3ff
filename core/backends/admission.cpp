// SPDX-License-Identifier: Apache-2.0
#include "core/backends/admission.hpp"

#include "core/base/json_schema.hpp"
#include "core/model/syntax/names.hpp"
#include "core/policy/placement/backend_choice.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::backends {
namespace {

constexpr int64_t default_stall_timeout_ms = 8000;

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
           .hosting = allowed ? std::optional(manifest.hosting.value_or(Hosting::process)) : std::nullopt,
           .operations = candidate.description->operations},
          manifest,
          {"{}"},
          allowed ? candidate.file : LibraryFile(),
          std::chrono::milliseconds(manifest.stall_timeout_ms.value_or(default_stall_timeout_ms))};
}

/// For one that the file says nothing of. That must not stop the node, since installing a package is all it takes.
void reject_if_it_needs_settings(Admitted& backend) {
  const RawJson& schema = backend.manifest.settings_schema;
  const auto fit = schema.empty() ? Result<>() : check_schema(Json::object(), Json::parse(schema.text).value_or({}));
  if (fit || !backend.status.loaded()) return;
  backend.status.state = BackendState::rejected;
  backend.status.hosting.reset();
  backend.status.reason = cat("the backend needs settings: ", fit.error().message);
  backend.status.remedy = cat("give them in compute.backends.", backend.status.name);
}

/// The libraries again, under the other names that the file gives them.
Result<std::vector<Admitted>> other_names(const std::vector<DiscoveredLibrary>& candidates,
                                          const ComputeConfig& config) {
  const auto called = [&candidates](const std::string& name) {
    return std::ranges::find_if(candidates, [&name](const DiscoveredLibrary& it) {
      return name == (it.description ? it.description->manifest.name : name_in_file(it.path));
    });
  };
  std::vector<Admitted> named;
  for (const auto& [name, given] : config.backends) {
    const auto library = called(given.library);
    if (called(name) != candidates.end()) continue;
    const bool is_needed = name == config.default_backend || contains(config.allow.value_or(Strings{}), name);
    if (library == candidates.end() && is_needed && !given.library.empty())
      return invalid(given.place, ": backend ", name, " needs the library ", quote(given.library),
                     ", which is not installed");
    if (library == candidates.end()) continue;
    if (!is_backend_name(name))
      return invalid(given.place, ": the name ", quote(name),
                     " is not up to 32 of a-z, 0-9, '-' and '_', led by a letter");
    DiscoveredLibrary renamed = *library;
    if (renamed.description) renamed.description->manifest.name = name;
    BackendStatus& status = named.emplace_back(classify(renamed, config)).status;
    status.name = name;
    status.library = given.library;
  }
  return named;
}

Result<> check_registry(std::span<const BackendStatus> backends, const ComputeConfig& config) {
  Strings conditions;
  for (const BackendStatus& backend : backends) {
    conditions.push_back(policy::describe_state(backend));
    if (const BackendStatus* first = policy::find_backend(backends, backend.name);
        backend.loaded() && first != &backend) {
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
  std::ranges::copy(BERTH_TRY(other_names(candidates, config)), std::back_inserter(admission.backends));
  std::ranges::stable_sort(admission.backends, {}, [](const Admitted& it) { return it.status.name; });
  for (Admitted& backend : admission.backends) {
    if (!config.backends.contains(backend.status.name)) reject_if_it_needs_settings(backend);
  }
  std::vector<BackendStatus> statuses;
  for (const Admitted& backend : admission.backends) statuses.push_back(backend.status);
  BERTH_TRY(check_registry(statuses, config));
  for (Admitted& backend : admission.backends) {
    const auto given = config.backends.find(backend.status.name);
    if (given == config.backends.end() || !backend.status.loaded()) continue;
    backend.settings = BERTH_TRY(given->second.settings(backend.manifest.settings_schema));
    if (given->second.hosting) backend.status.hosting = given->second.hosting;
    if (const auto stall = given->second.stall_timeout_ms) backend.stall_timeout = std::chrono::milliseconds(*stall);
    backend.trace = given->second.trace;
  }

  // Removing a backend's package must not stop the node, but a misspelt name must not pass for that.
  for (const auto& [name, given] : config.backends) {
    if (policy::find_backend(statuses, name) != nullptr) continue;
    const std::string& library = given.library.empty() ? name : given.library;
    if (const auto meant = nearest(library, policy::loaded_names(statuses)))
      return invalid(given.place, ": there is no backend ", quote(library), suggestion(library, {*meant}));
    admission.warnings.push_back(cat(given.place, ": backend ", quote(library), " has settings but is not installed"));
  }
  return admission;
}

}  // namespace berth::backends
