// SPDX-License-Identifier: Apache-2.0
#include "core/engine/image_api.hpp"

#include "core/base/log.hpp"
#include "core/engine/engine.hpp"
#include "core/images/archive_source.hpp"
#include "core/images/archive_writer.hpp"
#include "core/model/protocol/error_codes.hpp"

namespace berth::engine {
namespace {

images::Progress while_waiting(const Client& client) {
  return [&client](const images::LayerProgress& /*progress*/) {
    return client.connection.hung_up() ? Client::gone() : Result<>();
  };
}

}  // namespace

Result<images::ImageRecord> ImageApi::add(const images::Naming& naming, images::ImageSource& source,
                                          const images::Progress& progress, images::Scrutiny scrutiny,
                                          const std::string& platform, const std::string& backend) {
  const auto attempt = [&] {
    return engine_.image_store.add(naming, source, progress, scrutiny, {platform, platforms(backend)});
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
  log::info(record.pulled           ? "pulled "
            : naming.source.empty() ? "imported "
                                    : "built ",
            record.name, " as ", record.digest);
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
  const images::ImageRecord record =
      BERTH_TRY(add_upload(client, name, *source, platform, images::Scrutiny::everything));
  announce("import", record.digest, record.label());
  return record;
}

Result<images::ImageRecord> ImageApi::add_upload(const Client& client, const images::Naming& naming,
                                                 images::ImageSource& source, const std::string& platform,
                                                 images::Scrutiny scrutiny) {
  const auto take = [&](const std::string& one) { return add(naming, source, while_waiting(client), scrutiny, one); };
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

Result<> ImageApi::check_standing(const std::string& digest) {
  const auto standing = engine_.trust.check_revocation(digest);
  return standing ? standing : forbid(standing.error().message);
}

// An archive can give the same config and layers another manifest, and so another digest.
Result<> ImageApi::check_not_repacked(const images::Image& image) {
  if (engine_.trust.revoked().empty()) return {};
  for (const std::string& digest : engine_.image_store.wanted()) {
    const auto standing = check_standing(digest);
    if (standing || digest == image.manifest.digest) continue;
    if (const auto known = engine_.image_store.hold(digest);
        known && (*known)->config_blob.digest == image.config_blob.digest)
      return standing.error().within("the archive holds a copy of an image that is here");
  }
  return {};
}

Result<> ImageApi::load(const Client& client, const Upload& archive,
                        const std::function<Result<>(const images::ImageRecord&)>& loaded) {
  const auto found = BERTH_TRY(images::open_archived_images(*BERTH_TRY(archive()), engine_.image_store.scratch()));
  for (const auto& [names, source] : found) {
    // As on Docker, an image that cannot be run here is loaded all the same.
    images::PlatformChoice choice{{}, platforms({})};
    choice.runnable.emplace_back();
    const images::Image image = BERTH_TRY(images::resolve_image(*source, choice)).image;
    BERTH_TRY(check_not_repacked(image));
    choice.runnable.pop_back();
    const std::string platform = choice.rank(image.platform) ? "" : image.platform;
    for (const ImageName& name : names) BERTH_TRY(check_not_like_digest(name));
    std::vector<std::optional<ImageName>> namings(names.begin(), names.end());
    if (namings.empty()) namings.emplace_back();
    images::Scrutiny scrutiny = images::Scrutiny::blobs;
    for (const std::optional<ImageName>& name : namings) {
      if (name) BERTH_TRY(engine_.image_grants.grant(*name, {}, ImageGrants::is_official(*name)));
      images::ImageRecord record = BERTH_TRY(add_upload(client, {name, images::Displaced::kept}, *source, platform,
                                                        std::exchange(scrutiny, images::Scrutiny::stamps)));
      if (!name) record.name = record.digest;  // Even if it had a name already.
      BERTH_TRY(loaded(record));
    }
    announce("load", image.manifest.digest, image.manifest.digest);
  }
  return {};
}

Result<images::ImageRecord> ImageApi::derive(const Client& client, const std::optional<ImageName>& name,
                                             const images::ImageStep& step) {
  images::Naming naming(name, images::Displaced::kept);
  BERTH_TRY(check_platform(step.platform));
  if (name) BERTH_TRY(check_new_tag(*name));
  if (step.base != nullptr) {
    naming.parent = step.base->manifest.digest;
    BERTH_TRY(check_standing(naming.parent).within("cannot make an image from this one"));
  }
  const auto source = BERTH_TRY(images::derive_image(engine_.image_store.content(), step));
  // What a container has written is for no project's token, whatever it is called.
  if (name) BERTH_TRY(engine_.image_grants.grant(*name, {}, step.base == nullptr && ImageGrants::is_official(*name)));
  const std::string platform = BERTH_TRY(images::resolve_image(*source)).image.platform;
  const images::ImageRecord record =
      BERTH_TRY(add(naming, *source, while_waiting(client), images::Scrutiny::stamps, platform));
  announce(step.base == nullptr ? "import" : "create", record.digest, record.digest);
  if (name) announce("tag", record.digest, name->familiar());
  return record;
}

Result<images::ImageRecord> ImageApi::add_built(const Client& client, const std::string& project,
                                                const images::Naming& naming, images::ImageSource& source) {
  if (naming.name) BERTH_TRY(engine_.image_grants.grant(*naming.name, project, false));
  const std::string platform = BERTH_TRY(images::resolve_image(source)).image.platform;
  const images::ImageRecord record =
      BERTH_TRY(add(naming, source, while_waiting(client), images::Scrutiny::presence, platform));
  announce(naming.name ? "tag" : "create", record.digest, naming.name ? naming.name->familiar() : record.digest);
  return record;
}

Result<> ImageApi::save(const Strings& images, const PieceSink& send) {
  std::vector<images::ImageRecord> records;
  std::set<std::string> keys;
  for (const std::string& text : images) {
    images::Match match{tags_of(text)};
    if (match.records.empty()) match = BERTH_TRY(engine_.image_store.match(text));
    for (images::ImageRecord& record : match.records) {
      BERTH_TRY(check_standing(record.digest).within("cannot save ", printable(text)));
      if (match.by_digest) std::tie(record.name, record.extra) = std::pair(record.digest, false);
      if (keys.insert(record.key()).second) records.push_back(std::move(record));
    }
  }
  BERTH_TRY(images::write_archive(engine_.image_store, records, send));
  for (const images::ImageRecord& record : records) announce("save", record.digest, record.digest);
  return {};
}

void ImageApi::announce(const std::string& action, const std::string& digest, const std::string& name) {
  const bool by_name = action == "pull" || action == "push";
  ResourceEvent event{"image", action, by_name ? name : digest};
  if (const auto image = engine_.image_store.hold(digest)) {
    const Json config = engine_.image_store.content().config_document(**image).value_or({});
    for (const Json& label : config["config"]["Labels"]) event.attributes[label.key()] = label.string();
  }
  event.attributes["name"] = name;
  engine_.events.resources.emit(std::move(event));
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
