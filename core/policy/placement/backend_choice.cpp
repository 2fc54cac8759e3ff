// SPDX-License-Identifier: Apache-2.0
#include "core/policy/placement/backend_choice.hpp"

#include "core/model/syntax/platform.hpp"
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
  // Its probe may show it to isolate better than its manifest can promise.
  if (backend.state == BackendState::probing) return std::nullopt;
  if (requirements.isolation) BERTH_TRY(check_isolation(backend, *requirements.isolation));
  BERTH_TRY(check_fit(backend, requirements));
  return backend.name;
}

Error runs_another(const BackendStatus& backend, const std::string& platform) {
  if (platform == no_platform) return invalid("backend ", backend.name, " needs an image");
  if (backend.platforms == Strings{std::string(no_platform)})
    return invalid("backend ", backend.name, " takes no image");
  return invalid("backend ", backend.name, " runs ", join(backend.platforms), ", not ", printable(platform));
}

/// For work that names no backend, and has a platform and an isolation.
BackendChoice choose_by_rank(std::span<const BackendStatus> backends, const std::string& default_backend,
                             const BackendRequirements& requirements) {
  const auto may_run = [&requirements](const BackendStatus* backend) {
    return backend != nullptr && backend->loaded() && runs_platform(*backend, requirements.platform);
  };
  for (const std::string* name : {&requirements.preferred_backend, &default_backend}) {
    const BackendStatus* usual = find_backend(backends, *name);
    if (may_run(usual) && (usual->state == BackendState::probing || check_isolation(*usual, *requirements.isolation)))
      return this_or_nothing(*usual, requirements);
  }
  std::vector<const BackendStatus*> ranked;
  Strings others;
  for (const BackendStatus& backend : backends) {
    if (may_run(&backend)) {
      ranked.push_back(&backend);
    } else if (backend.loaded()) {
      others.push_back(cat("backend ", backend.name, " runs ", join(backend.platforms)));
    }
  }
  if (ranked.empty())
    return invalid("no backend here runs ", printable(requirements.platform), others.empty() ? "" : ": ",
                   join(others, "; "));
  std::ranges::stable_sort(ranked, std::greater{}, &BackendStatus::priority);
  Strings reasons;
  Status status = Status::invalid;
  for (const BackendStatus* backend : ranked) {
    BackendChoice choice = this_or_nothing(*backend, requirements);
    if (choice) return choice;
    reasons.push_back(choice.error().message);
    if (choice.error().status == Status::unavailable) status = Status::unavailable;
  }
  return fail(status, reasons.size() > 1 ? "no backend fits: " : "", join(reasons, "; "));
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
                 " (this node has ", names.empty() ? "none" : join(names), ')',
                 backend != nullptr ? ""
                                    : "; to add it, install its library, or give another library that name under "
                                      "compute.backends");
}

Result<> check_fit(const BackendStatus& backend, const BackendRequirements& requirements) {
  if (backend.state != BackendState::ready) return fail(Status::unavailable, describe_state(backend));
  if (!runs_platform(backend, requirements.platform)) return runs_another(backend, requirements.platform);
  Strings missing = requirements.features;
  std::erase_if(missing, [&backend](const std::string& feature) { return contains(backend.features, feature); });
  if (!missing.empty()) {
    return invalid("backend ", backend.name, " lacks the feature", missing.size() > 1 ? "s " : " ", join(missing),
                   ", which this work needs");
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
  if (requirements.platform == no_platform) return invalid("work with no image must name its backend");
  BackendRequirements anonymous = requirements;
  anonymous.isolation = requirements.isolation.value_or(Isolation::container);
  if (!requirements.platform.empty()) return choose_by_rank(backends, default_backend, anonymous);

  // An image that is yet to be pulled is most likely for Linux, but may be for any platform here.
  anonymous.platform = "linux";
  BackendChoice likely = choose_by_rank(backends, default_backend, anonymous);
  Strings platforms;
  if (!likely) add_platforms(platforms, backends);
  for (const std::string& platform : platforms) {
    if (admits_platform("linux", platform)) continue;
    anonymous.platform = platform;
    BackendChoice other = choose_by_rank(backends, default_backend, anonymous);
    if (other || platforms.size() == 1) return other;
  }
  return likely;
}

BackendRequirements requirements_of(const WorkloadSpec& spec, const std::string& platform) {
  return {spec.backend, spec.isolation, features_needed(request_from(spec)), platform, spec.preferred_backend};
}

bool runs_platform(const BackendStatus& backend, const std::string& platform) {
  // It has none until it has been probed.
  return backend.platforms.empty() || std::ranges::any_of(backend.platforms, [&platform](const std::string& own) {
           return admits_platform(platform, own);
         });
}

void add_platforms(Strings& platforms, std::span<const BackendStatus> backends, const std::string& name) {
  const auto add = [&platforms](const std::string& platform) {
    if (platform != no_platform && !contains(platforms, platform))
      platforms.insert(platform == node_platform() ? platforms.begin() : platforms.end(), platform);
  };
  for (const BackendStatus& backend : backends) {
    if (!backend.loaded() || (!name.empty() && backend.name != name)) continue;
    // One that has yet to be probed most likely runs this machine's.
    if (backend.platforms.empty()) add(node_platform());
    std::ranges::for_each(backend.platforms, add);
  }
}

}  // namespace berth::policy
