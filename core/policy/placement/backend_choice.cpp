#include "core/policy/placement/backend_choice.hpp"

#include "core/model/syntax/short_syntax.hpp"
#include "support/text.hpp"

namespace berth::policy {
namespace {

Result<> check_isolation(const BackendStatus& backend, Isolation wanted) {
  const Isolation offered = backend.isolation.value_or(Isolation::none);
  if (offered >= wanted) return {};
  return invalid("backend ", backend.name, " gives isolation ", name_of(offered), ", which is weaker than ",
                 name_of(wanted));
}

using BackendChoice = Result<std::optional<std::string>>;

BackendChoice this_or_nothing(const BackendStatus& backend, const BackendRequirements& requirements) {
  if (requirements.isolation) BERTH_TRY(check_isolation(backend, *requirements.isolation));
  if (backend.state == BackendState::probing) return std::nullopt;
  BERTH_TRY(check_fit(backend, requirements));
  return backend.name;
}

}  // namespace

const BackendStatus* find_backend(std::span<const BackendStatus> backends, const std::string& name) {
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

std::string describe_state(const BackendStatus& backend) {
  return cat("backend ", backend.name, " is ", name_of(backend.state), backend.reason.empty() ? "" : ": ",
             backend.reason, backend.remedy.empty() ? "" : "; ", backend.remedy);
}

Result<> check_loaded(std::span<const BackendStatus> backends, const std::string& name) {
  const BackendStatus* backend = find_backend(backends, name);
  if (backend != nullptr && backend->loaded()) return {};
  const Strings names = loaded_names(backends);
  return invalid(backend != nullptr ? describe_state(*backend) : cat("there is no backend ", quote(name)),
                 " (this node has ", names.empty() ? "none" : join(names), ')');
}

Result<> check_fit(const BackendStatus& backend, const BackendRequirements& requirements) {
  if (backend.state != BackendState::ready) return fail(Status::unavailable, describe_state(backend));
  Strings missing = requirements.features;
  std::erase_if(missing, [&backend](const std::string& feature) { return contains(backend.features, feature); });
  if (!missing.empty()) {
    return invalid("backend ", backend.name, " lacks the feature", missing.size() > 1 ? "s " : " ", join(missing),
                   ", which this work needs");
  }
  if (!backend.platforms.empty() && !requirements.platform.empty() &&
      !contains(backend.platforms, requirements.platform)) {
    return invalid("backend ", backend.name, " runs ", join(backend.platforms), ", not ", requirements.platform);
  }
  return {};
}

BackendChoice choose_backend(std::span<const BackendStatus> backends, const std::string& default_backend,
                             const BackendRequirements& requirements) {
  if (backends.empty()) return fail(Status::unavailable, "this node runs nothing: its file has no compute section");
  if (!requirements.backend.empty()) {
    BERTH_TRY(check_loaded(backends, requirements.backend));
    return this_or_nothing(*find_backend(backends, requirements.backend), requirements);
  }
  BackendRequirements anonymous = requirements;
  const Isolation isolation = anonymous.isolation.emplace(requirements.isolation.value_or(Isolation::container));
  if (const BackendStatus* usual = find_backend(backends, default_backend);
      usual != nullptr && check_isolation(*usual, isolation)) {
    return this_or_nothing(*usual, anonymous);
  }
  std::vector<BackendStatus> ranked(backends.begin(), backends.end());
  std::ranges::stable_sort(ranked, [](const auto& a, const auto& b) { return a.priority > b.priority; });
  Strings reasons;
  Status status = Status::invalid;
  for (const BackendStatus& backend : ranked) {
    if (!backend.loaded()) continue;
    BackendChoice choice = this_or_nothing(backend, anonymous);
    if (choice) return choice;
    reasons.push_back(choice.error().message);
    if (choice.error().status == Status::unavailable) status = Status::unavailable;
  }
  return fail(status, reasons.size() > 1 ? "no backend fits: " : "", join(reasons, "; "));
}

BackendRequirements requirements_of(const WorkloadSpec& spec) {
  return {spec.backend, spec.isolation, features_needed(request_from(spec)), node_platform()};
}

}  // namespace berth::policy
