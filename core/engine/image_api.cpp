// SPDX-License-Identifier: Apache-2.0
#include "core/engine/image_api.hpp"

#include "core/base/log.hpp"
#include "core/engine/engine.hpp"
#include "core/images/archive_source.hpp"
#include "core/images/registry_source.hpp"
#include "core/model/protocol/error_codes.hpp"

namespace berth::engine {

Result<images::ImageRecord> ImageApi::add(const ImageName& name, images::ImageSource& source,
                                          const images::Progress& progress, images::Scrutiny scrutiny,
                                          const std::string& platform, const std::string& backend) {
  const auto attempt = [&] {
    return engine_.image_store.add(name, source, progress, scrutiny, {platform, platforms(backend)});
  };
  auto added = attempt();
  if (!added && added.error().is(images::other_platform) && platform.empty()) {
    await_backends();
    added = attempt();
  }
  images::ImageRecord record = BERTH_TRY(std::move(added));
  BERTH_TRY(note({.event = "image.added", .subject = record.name, .detail = record.digest}));
  // An index that was revoked before it was here takes its image with it.
  if (record.root_digest != record.digest && contains(engine_.trust.revoked(), record.root_digest))
    BERTH_TRY(store_revocation(record.digest));
  log::info(record.pulled ? "pulled " : "imported ", record.name, " as ", record.digest);
  return record;
}

Result<images::ImageRecord> ImageApi::import_archive(const Client& client, const std::string& project,
                                                     const ImageName& name, const std::string& platform,
                                                     const Upload& archive) {
  BERTH_TRY(check_platform(platform));
  const auto source =
      BERTH_TRY(images::open_archive(*BERTH_TRY(archive()), engine_.image_store.scratch(), name, platform));
  // First, so that it is never there for all by mistake.
  BERTH_TRY(engine_.image_grants.grant(name, project, project.empty() && ImageGrants::is_official(name)));
  const auto while_client_waits = [&client](const images::LayerProgress& /*progress*/) {
    return client.connection.hung_up() ? Client::gone() : Result<>();
  };
  const auto take = [&](const std::string& one) {
    return add(name, *source, while_client_waits, images::Scrutiny::everything, one);
  };
  const images::ImageRecord best = BERTH_TRY(take(platform));
  if (!platform.empty() || best.offered.size() < 2) return best;
  // Unlike a registry, the archive will not be there to ask for another.
  await_backends();
  images::PlatformChoice wanted{{}, platforms({})};
  std::erase(wanted.runnable, "");
  for (const std::string& other : best.offered) {
    if (other == best.platform || !wanted.rank(other)) continue;
    // An archive's index may list platforms whose blobs were left out.
    if (auto taken = take(other); !taken && taken.error().status != Status::invalid) return taken;
  }
  return best;
}

Result<std::variant<images::ImageRecord, ImageId>> ImageApi::pull(const Client& client, const std::string& project,
                                                                  const PullRequest& request,
                                                                  const images::Progress& progress) {
  const ImageName name = BERTH_TRY(ImageName::parse(request.name));
  BERTH_TRY(check_platform(request.platform));
  const RegistryConfigs& registries = engine_.config.registries;
  // Any other name would let a project make the node call a host of its choosing.
  const bool is_open_to_tokens = name.registry == default_registry || registries.contains(name.registry);
  if (client.caller.is_confined() && !is_open_to_tokens)
    return forbid("a project's token cannot pull from ", name.registry, ", which is not under images.registries");
  const auto known = engine_.image_store.find(name.full());
  if (client.caller.is_confined() && known && !known->first.pulled) {
    return forbid("a project's token cannot replace ", name.familiar(),
                  ", which an administrator imported; to give it ", "to the project, import it with `berth -p ",
                  project, " image import`");
  }
  const auto grant = [&] {
    return engine_.image_grants.grant(
        name, project, ImageGrants::is_official(name) || (is_open_to_tokens && request.credentials.empty()));
  };
  if (const auto pulled = BERTH_TRY(pull_in_backend(request))) {
    BERTH_TRY(grant());
    return *pulled;
  }
  // The client sends nothing more, so its socket becomes readable only when it leaves.
  const Deadline until_client_leaves{.cancel_fd = client.connection.fd()};
  const auto source = BERTH_TRY(images::open_registry(name, registries, request.credentials, until_client_leaves));
  // A pull before each run must not cost a reading of the whole image.
  const images::Scrutiny scrutiny = request.use ? images::Scrutiny::stamps : images::Scrutiny::blobs;
  const images::ImageRecord record =
      BERTH_TRY(add(name, *source, progress, scrutiny, request.platform, request.use.value_or(ImageUse{}).backend)
                    .within("cannot pull ", name.familiar()));
  BERTH_TRY(grant());
  return record;
}

Result<images::Pruned> ImageApi::remove(const std::string& name) {
  engine_.system->let_removals_finish();
  auto pruned = engine_.image_store.remove(name);
  if (pruned) engine_.image_grants.forget(pruned->names);
  return pruned;
}

Result<images::Pruned> ImageApi::prune(bool unused_too) {
  engine_.system->let_removals_finish();
  auto pruned = engine_.image_store.prune(unused_too);
  if (pruned) engine_.image_grants.forget(pruned->names);
  return pruned;
}

Result<std::pair<images::ImageRecord, std::string>> ImageApi::sign(const SignRequest& request) {
  const images::ImageRecord record = BERTH_TRY(engine_.image_store.find(request.name)).first;
  const trust::Identity& own = engine_.identity;
  const ImageSignature signature = request.signature
                                       ? *request.signature
                                       : ImageSignature{own.key(), own.sign(trust::Purpose::image, record.digest)};
  BERTH_TRY(check_public_key(signature.signer));
  BERTH_TRY(
      note({.event = "image.sign", .subject = record.name, .detail = cat(record.digest, " by ", signature.signer)}));
  BERTH_TRY(engine_.trust.add_signatures(record.digest, {signature}));
  return std::pair(record, signature.signer);
}

Result<Revoked> ImageApi::revoke(const std::string& subject) {
  Revoked revoked{subject};
  if (!check_public_key(subject)) {
    // Instances are known by their manifest's digest, and a registry shows that of the index.
    const auto image = engine_.image_store.find(subject);
    if (!image && !is_digest(subject))
      return invalid(quote(subject), " is not a digest, a signer's key, or an image here");
    if (image) revoked.subject = image->first.digest;
    revoked.known = image || engine_.image_store.find(ImageId{{}, subject});
    for (const images::ImageRecord& other : engine_.image_store.find_all(subject).value_or({}))
      if (other.digest != revoked.subject) BERTH_TRY(store_revocation(other.digest));
  }
  BERTH_TRY(store_revocation(revoked.subject));
  return revoked;
}

}  // namespace berth::engine
