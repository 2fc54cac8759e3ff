// SPDX-License-Identifier: Apache-2.0
#include "core/engine/build_api.hpp"

#include "core/engine/engine.hpp"
#include "core/model/protocol/error_codes.hpp"
#include "core/model/syntax/units.hpp"
#include "internal/base64.hpp"

namespace berth::engine {

// All projects share one store, so a token could otherwise put its own image where another's work will look.
Result<> BuildApi::check_tag_of_token(const std::string& project, const std::string& tag) {
  const ImageName name = BERTH_TRY(ImageName::parse(tag));
  const std::string shown = name.familiar();
  if (name.registry != default_registry || (!shown.starts_with(project + '-') && !shown.starts_with(project + '/')))
    return forbid("a project's token can name an image only ", project, "-NAME or ", project, "/NAME, and not ", shown);
  const auto known = engine_.image_store.find_all(name.full());
  if (!known || known->front().builder == project) return {};
  return forbid("a project's token cannot replace ", shown, ", which it did not build; an administrator can remove it");
}

Result<> BuildApi::admit(const Caller& caller, const std::string& project, const BuildRequest& request) {
  for (const std::string& tag : request.tags) BERTH_TRY(ImageApi::check_new_tag(BERTH_TRY(ImageName::parse(tag))));
  if (request.only_check && request.tags.empty()) return invalid("only_check needs a tag");
  BERTH_TRY(check_platform(request.platform).within("invalid platform"));
  if (!contains(Strings{"", "none", "host"}, request.network))
    return fail(Status::unsupported, "a build's network is default, none or host, and not ", quote(request.network));
  for (const auto& [id, secret] : request.secrets_b64)
    BERTH_TRY(base64_decode(secret).within("the secret ", quote(id)));
  BERTH_TRY(check_extra_hosts(request.extra_hosts));
  WorkloadSpec spec = job_spec_of(request);
  spec.image = "of a step";
  BERTH_TRY(validate(spec));
  if (!caller.is_confined() || request.only_check) return {};
  for (const std::string& tag : request.tags) BERTH_TRY(check_tag_of_token(project, tag));
  return Confinement(engine_, project).admit_step(spec);
}

Result<images::ImageHandle> BuildApi::find_base(BuildOrder& order, const std::string& name,
                                                const std::string& platform) {
  const auto look = [&]() -> Result<images::ImageHandle> {
    if (order.client.caller.is_confined()) BERTH_TRY(Confinement(engine_, order.project).check_image(name));
    const images::ImageRecord record = BERTH_TRY(engine_.image_store.find(name, {platform})).first;
    BERTH_TRY(engine_.images->check_standing(record.digest).within("cannot build on ", name));
    return engine_.image_store.hold(record.digest);
  };
  auto found = look();
  if (order.request.only_check || (!found && !found.error().is(images::image_missing))) return found;
  if (found && !order.request.pull) return found;
  // One that was made here under a bare name, or is another service's, has no registry to be fresher in.
  const bool is_context =
      std::ranges::any_of(order.request.contexts, [&name](const auto& it) { return it.second == name; });
  const bool has_registry =
      (contains(name, '/') && !is_context) || engine_.image_store.find(name, {platform}).value_or({}).first.pulled;
  if (found && !has_registry) return found;
  const build::StepReport report(order.requester, {.text = "pull " + name});
  const auto pull = [&]() -> Result<images::ImageHandle> {
    const std::string answer = BERTH_TRY(order.requester.ask_for_text({.wants = Asked::credentials, .name = name}));
    const CredentialMap credentials = BERTH_TRY(parse_as<CredentialMap>(answer));
    const PullRequest request{name, credentials, {}, platform};
    const auto show = [&report](const images::LayerProgress& layer) {
      if (layer.done && !layer.was_here)
        report.print(cat("layer ", layer.layer + 1, ": ", format_bytes(layer.total), '\n'));
      return Result<>();
    };
    BERTH_TRY(engine_.images->pull(order.client, order.project, request, show, images::Displaced::kept));
    return look();
  };
  return report.end_with(pull());
}

Result<BuildResult> BuildApi::check(BuildOrder& order) {
  const std::string& tag = order.request.tags.front();
  const auto known = engine_.image_store.find(tag, {order.request.platform});
  const bool is_hidden = order.client.caller.is_confined() && !Confinement(engine_, order.project).check_image(tag);
  // What another project's token has built under that name is not this one's image.
  if (!known || is_hidden || (!known->first.builder.empty() && known->first.builder != order.project))
    return BuildResult{BuildState::missing};
  const images::ImageRecord& record = known->first;
  if (record.source.empty()) return BuildResult{BuildState::current, record.digest};
  const std::string source =
      BERTH_TRY(make(order, std::bind_front(&BuildApi::find_base, this, std::ref(order)))).source;
  return BuildResult{source == record.source ? BuildState::current : BuildState::outdated, record.digest, source};
}

Result<BuildResult> BuildApi::make_and_name(BuildOrder& order) {
  const build::Built built = BERTH_TRY(make(order, std::bind_front(&BuildApi::find_base, this, std::ref(order))));
  const bool is_confined = order.client.caller.is_confined();
  std::vector<std::optional<ImageName>> names;
  for (const std::string& tag : order.request.tags) {
    if (is_confined) BERTH_TRY(check_tag_of_token(order.project, tag));  // Another may have taken it meanwhile.
    names.emplace_back(BERTH_TRY(ImageName::parse(tag)));
  }
  if (names.empty()) names.emplace_back();
  BuildResult result{.source = built.source};
  for (const std::optional<ImageName>& name : names) {
    images::Naming naming(name, images::Displaced::kept);
    std::tie(naming.source, naming.builder) = std::pair(built.source, is_confined ? order.project : "");
    result.digest = BERTH_TRY(engine_.images->add_built(order.client, order.project, naming, *built.image)).digest;
  }
  return result;
}

Result<BuildResult> BuildApi::build(BuildOrder& order) {
  auto result = order.request.only_check ? check(order) : make_and_name(order);
  tidy();
  return result;
}

}  // namespace berth::engine
