// SPDX-License-Identifier: Apache-2.0
#include "hosts/berth/project_images.hpp"

#include <set>

#include "hosts/berth/build_client.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

class ImageProvider {
 public:
  ImageProvider(const Client& client, const config::RunnableProject& project, const Json& trial,
                const ApplyFlags& flags)
      : client_(client), project_(project), trial_(trial), flags_(flags) {}

  Result<> provide(const std::string& name) {
    if (provided_.contains(name)) return {};
    if (!begun_.insert(name).second) return invalid("the build of service ", quote(name), " needs its own image");
    const ServiceSpec& spec = project_.spec.services.at(name);
    // A Dockerfile may start from the image of a service that this one depends on.
    for (const auto& [needed, how] : spec.depends_on)
      if (project_.builds.contains(needed) && !begun_.contains(needed)) BERTH_TRY(provide(needed));
    BERTH_TRY((project_.builds.contains(name) ? build_if_needed(name) : pull_if_needed(name))
                  .within(spec.place, ": service ", quote(name)));
    provided_.insert(name);
    return {};
  }

 private:
  [[nodiscard]] std::string policy_of(const std::string& name) const {
    const std::string& own = project_.pull_policies.at(name);
    return flags_.pull.empty() || own == "never" || own == "build" ? own : flags_.pull;
  }

  [[nodiscard]] bool is_missing(const std::string& name) const {
    return contains(from_json<Strings>(trial_["missing_images"]).value_or({}), name);
  }

  Result<> pull_if_needed(const std::string& name) {
    const ServiceSpec& spec = project_.spec.services.at(name);
    // Several services may share the image that one of them builds.
    if (!project_.builds.contains(name) && is_built(project_, name)) return {};
    const bool wanted = policy_of(name) == "always" || (policy_of(name) == "missing" && is_missing(name));
    const ImageUse use{trial_["backends"][name].string()};
    if (!wanted || spec.image.empty() || !pulled_.insert(cat(spec.image, ' ', use.backend, ' ', spec.platform)).second)
      return {};
    BERTH_TRY(pull(client_, spec.image, spec.platform, false, use));
    return {};
  }

  /// With the images of the services that it uses as contexts.
  Result<config::BuildSpec> spec_of(const std::string& name) {
    config::BuildSpec build = project_.builds.at(name);
    for (auto& [context, place] : build.contexts) {
      if (!place.starts_with("service:")) continue;
      const std::string other(*cut(place, ':').second);
      if (!project_.spec.services.contains(other))
        return invalid("additional_contexts: there is no service ", quote(other));
      BERTH_TRY(provide(other));
      place = "docker-image://" + project_.spec.services.at(other).image;
    }
    return build;
  }

  /// A server that has only the Compose file and the image has no source to compare that with.
  Result<BuildState> check(const std::string& name) {
    config::BuildSpec build = BERTH_TRY(spec_of(name));
    const bool has_source =
        exists(build.context) &&
        (!build.request.dockerfile.empty() ||
         exists(build.dockerfile.starts_with('/') ? build.dockerfile : cat(build.context, '/', build.dockerfile)));
    if (!has_source)
      std::tie(build.context, build.request.dockerfile, build.contexts) = std::tuple("", "FROM scratch", StringMap());
    build.request.only_check = true;
    const auto checked = run_build(client_, std::move(build), BuildDisplay::Style::quiet);
    if (!checked)
      complain(cat("warning: service ", quote(name),
                   ": cannot tell whether its source has changed: ", checked.error().message));
    return !checked || (!has_source && checked->state == BuildState::outdated) ? BuildState::current : checked->state;
  }

  Result<> build_if_needed(const std::string& name) {
    const config::BuildSpec& build = project_.builds.at(name);
    const std::string& image = build.request.tags.front();
    if (built_.contains(image)) return {};
    if (flags_.no_build || (!flags_.build && policy_of(name) != "build")) {
      // As with Compose, an image that has a name of its own is looked for in its registry first.
      const bool tries_pull =
          build.may_be_pulled && (policy_of(name) == "always" || (policy_of(name) == "missing" && is_missing(name)));
      auto pulled = tries_pull ? pull_if_needed(name) : Result<>();
      if (tries_pull && (pulled || flags_.no_build)) return pulled;
      const BuildState state = is_missing(name) ? BuildState::missing : BERTH_TRY(check(name));
      if (!pulled) complain(cat("warning: ", pulled.error().message));
      if (state == BuildState::outdated)
        complain(cat("warning: service ", quote(name),
                     ": its source has changed since its image was built; add --build to use that"));
      if (state != BuildState::missing) return {};
      if (flags_.no_build) return invalid("there is no image ", image, " here, and --no-build forbids building it");
    }
    config::BuildSpec whole = BERTH_TRY(spec_of(name));
    BERTH_TRY(write_all(STDERR_FILENO, cat(name, ": building ", image, '\n')));
    BERTH_TRY(run_build(client_, std::move(whole), usual_build_style()));
    built_.insert(image);
    return {};
  }

  const Client& client_;
  const config::RunnableProject& project_;
  const Json& trial_;
  const ApplyFlags& flags_;
  std::set<std::string> begun_, provided_, pulled_, built_;
};

}  // namespace

bool is_built(const config::RunnableProject& project, const std::string& service) {
  const std::string& image = project.spec.services.at(service).image;
  return std::ranges::any_of(project.builds,
                             [&image](const auto& it) { return contains(it.second.request.tags, image); });
}

Result<> provide_images(const Client& client, const config::RunnableProject& project, const Json& trial,
                        const ApplyFlags& flags) {
  ImageProvider provider(client, project, trial, flags);
  for (const auto& [name, spec] : project.spec.services) BERTH_TRY(provider.provide(name));
  return {};
}

}  // namespace berth
