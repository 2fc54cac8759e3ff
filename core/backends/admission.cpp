#include "core/backends/admission.hpp"

#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

/// A library that cannot say its name goes by the one in its file's.
std::string name_in_file(const std::string& path) {
  const std::string file = base_name(path);
  return file.substr(0, file.rfind('.')).substr(file.find('_') + 1);
}

Admitted classify(const Candidate& candidate, const ComputeConfig& config) {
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
           .reason = allowed ? "" : "it is not in compute.allow",
           .path = candidate.path,
           .version = manifest.version,
           .isolation = manifest.isolation,
           .priority = manifest.priority,
           .hosting = allowed ? std::optional(Hosting::daemon) : std::nullopt,
           .operations = candidate.description->operations},
          manifest,
          {"{}"}};
}

/// A rejected file may share its name with a good one, which is preferred.
const BackendStatus* find(std::span<const BackendStatus> backends, const std::string& name) {
  const BackendStatus* found = nullptr;
  for (const BackendStatus& backend : backends) {
    if (backend.name == name && (found == nullptr || found->state == BackendState::rejected)) found = &backend;
  }
  return found;
}

Strings loaded_names(std::span<const BackendStatus> backends) {
  Strings names;
  for (const BackendStatus& backend : backends) {
    if (backend.loaded()) names.push_back(backend.name);
  }
  return names;
}

std::string condition(const BackendStatus& backend) {
  return cat("backend ", backend.name, " is ", name_of(backend.state), backend.reason.empty() ? "" : ": ",
             backend.reason, backend.remedy.empty() ? "" : "; ", backend.remedy);
}

Result<> check_loaded(std::span<const BackendStatus> backends, const std::string& name) {
  const BackendStatus* backend = find(backends, name);
  if (backend != nullptr && backend->loaded()) return {};
  const Strings names = loaded_names(backends);
  return invalid(backend != nullptr ? condition(*backend) : cat("there is no backend ", quote(name)),
                 " (this node has ", names.empty() ? "none" : join(names), ')');
}

Result<> check_registry(std::span<const BackendStatus> backends, const ComputeConfig& config) {
  Strings conditions;
  for (const BackendStatus& backend : backends) {
    conditions.push_back(condition(backend));
    if (const BackendStatus* first = find(backends, backend.name);
        backend.state != BackendState::rejected && first != &backend) {
      return invalid("two libraries are both called ", backend.name, ": ", first->path, " and ", backend.path,
                     "; remove one");
    }
  }
  for (const std::string& name : config.allow.value_or(Strings{})) {
    BERTH_TRY(check_loaded(backends, name).within("compute.allow"));
  }
  if (!config.default_backend.empty()) {
    BERTH_TRY(check_loaded(backends, config.default_backend).within("compute.default_backend"));
  }
  if (!loaded_names(backends).empty()) return {};
  return invalid("no allowed backend loaded: ",
                 backends.empty()
                     ? "no libbackend_*.so was found; install one, or name its folder in compute.plugin_dirs"
                     : join(conditions, "; "));
}

Result<> configure(Admitted& backend, const ComputeConfig& config) {
  const auto given = config.backends.find(backend.status.name);
  if (given == config.backends.end() || !backend.status.loaded()) return {};
  backend.settings = BERTH_TRY(given->second.settings(backend.manifest.settings_schema));
  backend.status.hosting = given->second.hosting;
  return {};
}

Result<> check_isolation(const BackendStatus& backend, Isolation wanted) {
  const Isolation offered = backend.isolation.value_or(Isolation::none);
  if (offered >= wanted) return {};
  return invalid("backend ", backend.name, " gives isolation ", name_of(offered), ", which is weaker than ",
                 name_of(wanted));
}

using Choice = Result<std::optional<std::string>>;

Choice this_or_nothing(const BackendStatus& backend, const Wish& wish) {
  if (wish.isolation) BERTH_TRY(check_isolation(backend, *wish.isolation));
  if (backend.state == BackendState::probing) return std::nullopt;
  BERTH_TRY(check_fit(backend, wish));
  return backend.name;
}

}  // namespace

Result<Admission> admit(const std::vector<Candidate>& candidates, const ComputeConfig& config) {
  Admission admission;
  for (const Candidate& candidate : candidates) admission.backends.push_back(classify(candidate, config));
  std::stable_sort(admission.backends.begin(), admission.backends.end(),
                   [](const Admitted& a, const Admitted& b) { return a.status.name < b.status.name; });
  std::vector<BackendStatus> statuses;
  for (const Admitted& backend : admission.backends) statuses.push_back(backend.status);
  BERTH_TRY(check_registry(statuses, config));
  for (Admitted& backend : admission.backends) BERTH_TRY(configure(backend, config));

  // Removing a backend's package must not stop the node, but a misspelt name must not pass for that.
  for (const auto& [name, given] : config.backends) {
    if (find(statuses, name) != nullptr) continue;
    if (const auto meant = nearest(name, loaded_names(statuses))) {
      return invalid(given.place, ": there is no backend ", quote(name), suggestion(name, {*meant}));
    }
    admission.warnings.push_back(cat(given.place, ": backend ", quote(name), " has settings but is not installed"));
  }
  return admission;
}

Result<> check_fit(const BackendStatus& backend, const Wish& wish) {
  if (backend.state != BackendState::ready) return fail(Status::unavailable, condition(backend));
  Strings missing = wish.features;
  std::erase_if(missing, [&backend](const std::string& feature) { return contains(backend.features, feature); });
  if (!missing.empty()) {
    return invalid("backend ", backend.name, " lacks the feature", missing.size() > 1 ? "s " : " ", join(missing),
                   ", which this work needs");
  }
  if (!backend.platforms.empty() && !wish.platform.empty() && !contains(backend.platforms, wish.platform)) {
    return invalid("backend ", backend.name, " runs ", join(backend.platforms), ", not ", wish.platform);
  }
  return {};
}

Choice choose_backend(std::span<const BackendStatus> backends, const std::string& default_backend, const Wish& wish) {
  if (backends.empty()) return fail(Status::unavailable, "this node runs nothing: its file has no compute section");
  if (!wish.backend.empty()) {
    BERTH_TRY(check_loaded(backends, wish.backend));
    return this_or_nothing(*find(backends, wish.backend), wish);
  }
  Wish anonymous = wish;
  const Isolation isolation = anonymous.isolation.emplace(wish.isolation.value_or(Isolation::container));
  if (const BackendStatus* usual = find(backends, default_backend);
      usual != nullptr && check_isolation(*usual, isolation)) {
    return this_or_nothing(*usual, anonymous);
  }
  std::vector<BackendStatus> ranked(backends.begin(), backends.end());
  std::stable_sort(ranked.begin(), ranked.end(), [](const auto& a, const auto& b) { return a.priority > b.priority; });
  Strings reasons;
  Status status = Status::invalid;
  for (const BackendStatus& backend : ranked) {
    if (!backend.loaded()) continue;
    Choice choice = this_or_nothing(backend, anonymous);
    if (choice) return choice;
    reasons.push_back(choice.error().message);
    if (choice.error().status == Status::unavailable) status = Status::unavailable;
  }
  return fail(status, reasons.size() > 1 ? "no backend fits: " : "", join(reasons, "; "));
}

}  // namespace berth
