// SPDX-License-Identifier: Apache-2.0
// The part of ImageApi that talks to registries.
#include "core/base/log.hpp"
#include "core/engine/engine.hpp"
#include "core/images/registry_endpoints.hpp"
#include "core/images/registry_push.hpp"
#include "core/images/registry_source.hpp"
#include "core/model/protocol/error_codes.hpp"

namespace berth::engine {
namespace {

/// The client sends nothing more, so its socket becomes readable only when it leaves.
Deadline until_it_leaves(const Client& client) { return {.cancel_fd = client.connection.fd()}; }

// Any other would let a project make the node call a host of its choosing.
bool is_open_to_tokens(const std::string& registry, const RegistryConfigs& registries) {
  return registry == default_registry || registries.contains(registry);
}

Result<> check_registry(const Client& client, const std::string& registry, const RegistryConfigs& registries) {
  if (!client.caller.is_confined() || is_open_to_tokens(registry, registries)) return {};
  return forbid("a project's token cannot pull from ", printable(registry), ", which is not under images.registries");
}

}  // namespace

Result<std::variant<images::ImageRecord, ImageId>> ImageApi::pull(const Client& client, const std::string& project,
                                                                  const PullRequest& request,
                                                                  const images::Progress& progress,
                                                                  images::Displaced displaced) {
  const ImageName name = BERTH_TRY(ImageName::parse(request.name));
  BERTH_TRY(check_platform(request.platform));
  const RegistryConfigs& registries = engine_.config.registries;
  BERTH_TRY(check_registry(client, name.registry, registries));
  const auto known = engine_.image_store.find(name.full());
  if (client.caller.is_confined() && known && !known->first.pulled) {
    return forbid("a project's token cannot replace ", name.familiar(),
                  ", which an administrator imported; to give it ", "to the project, import it with `berth -p ",
                  project, " image import`");
  }
  const auto grant = [&] {
    return engine_.image_grants.grant(name, project,
                                      ImageGrants::is_official(name) || (is_open_to_tokens(name.registry, registries) &&
                                                                         request.credentials.empty()));
  };
  if (const auto pulled = BERTH_TRY(pull_in_backend(request))) {
    BERTH_TRY(grant());
    announce("pull", pulled->digest, name.familiar());
    return *pulled;
  }
  const auto source = BERTH_TRY(images::open_registry(name, registries, request.credentials, until_it_leaves(client)));
  // A pull before each run must not cost a reading of the whole image.
  const images::Scrutiny scrutiny = request.use ? images::Scrutiny::stamps : images::Scrutiny::blobs;
  const images::ImageRecord record = BERTH_TRY(
      add({name, displaced}, *source, progress, scrutiny, request.platform, request.use.value_or(ImageUse{}).backend)
          .within("cannot pull ", name.familiar()));
  BERTH_TRY(grant());
  announce("pull", record.digest, name.familiar());
  return record;
}

Result<images::Descriptor> ImageApi::push(const Client& client, const ImageName& name, const CredentialMap& credentials,
                                          const images::Progress& progress) {
  if (name.tag.empty()) return invalid("only a tag can be pushed, and ", name.familiar(), " has a digest instead");
  const images::Match match = BERTH_TRY(engine_.image_store.match(name.full()));
  std::vector<images::ImageHandle> held;
  std::vector<const images::Image*> platforms;
  for (const images::ImageRecord& record : match.records) {
    BERTH_TRY(check_standing(record.digest).within("cannot push ", name.familiar()));
    held.push_back(BERTH_TRY(engine_.image_store.hold(record.digest)));
    platforms.push_back(held.back().get());
  }
  const auto registry = BERTH_TRY(images::endpoints_of(name.registry, engine_.config.registries, credentials)).back();
  const images::Descriptor pushed = BERTH_TRY(
      images::push_image(engine_.image_store.content(), platforms, name, registry, until_it_leaves(client), progress)
          .within("cannot push ", name.familiar()));
  log::info("pushed ", name.full(), " as ", pushed.digest);
  announce("push", match.records.front().digest, name.familiar());
  return pushed;
}

Result<Strings> ImageApi::tags_in_registry(const Client& client, const ImageName& name,
                                           const CredentialMap& credentials) const {
  return images::list_tags(name, engine_.config.registries, credentials, until_it_leaves(client));
}

Result<images::RootDescription> ImageApi::describe_in_registry(const Client& client, const ImageName& name,
                                                               const CredentialMap& credentials) const {
  return images::describe_root(
      *BERTH_TRY(images::open_registry(name, engine_.config.registries, credentials, until_it_leaves(client))));
}

Result<> ImageApi::check_credentials(const Client& client, const std::string& registry,
                                     const Credentials& credentials) const {
  BERTH_TRY(check_registry(client, registry, engine_.config.registries));
  const auto endpoints =
      BERTH_TRY(images::endpoints_of(registry, engine_.config.registries, {{registry, credentials}}));
  return images::RegistryClient(endpoints.back(), {}, until_it_leaves(client)).check_credentials();
}

}  // namespace berth::engine
