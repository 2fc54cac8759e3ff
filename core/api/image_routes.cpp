#include "core/api/routes.hpp"
#include "core/images/archive_source.hpp"
#include "core/images/registry_source.hpp"
#include "core/log/log.hpp"
#include "core/model/requests.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

Json describe(Daemon& daemon, const ImageRecord& record) {
  Json row = to_json(record);
  row.put("signers", to_json(daemon.trust().signers(record.digest)));
  row.put("revoked", !daemon.trust().check_revocation(record.digest));
  return row;
}

Result<> list_images(Daemon& daemon, Exchange& exchange) {
  Json rows = Json::array();
  for (const ImageRecord& record : daemon.images().list()) rows.append(describe(daemon, record));
  return exchange.reply(200, rows);
}

Result<> show_image(Daemon& daemon, Exchange& exchange) {
  return exchange.reply(200, describe(daemon, BERTH_TRY(daemon.images().find(exchange.subject)).first));
}

/// With no signature in the request, the daemon signs with its own key.
Result<> sign(Daemon& daemon, Exchange& exchange) {
  const auto request = BERTH_TRY(exchange.body_as<SignRequest>());
  const ImageRecord record = BERTH_TRY(daemon.images().find(request.name)).first;
  const ImageSignature signature =
      request.signature
          ? *request.signature
          : ImageSignature{daemon.identity().key(), daemon.identity().sign(Purpose::image, record.digest)};
  BERTH_TRY(check_public_key(signature.signer));
  BERTH_TRY(daemon.note_image("image.sign", record.name, cat(record.digest, " by ", signature.signer)));
  BERTH_TRY(daemon.trust().add_signatures(record.digest, {signature}));
  return exchange.reply(200,
                        Json::object({{"name", record.name}, {"digest", record.digest}, {"signer", signature.signer}}));
}

Result<> revoke(Daemon& daemon, Exchange& exchange) {
  std::string subject = BERTH_TRY(exchange.body_as<RevocationRequest>()).subject;
  bool known = true;
  if (!check_public_key(subject)) {
    // Instances are known by their manifest's digest, and a registry shows that of the index.
    const auto image = daemon.images().find(subject);
    if (!image && !is_digest(subject))
      return invalid(quote(subject), " is not a digest, a signer's key, or an image here");
    if (image) subject = image->first.digest;
    known = image || daemon.images().find(ImageId{{}, subject});
  }
  BERTH_TRY(daemon.revoke(subject));
  return exchange.reply(201, Json::object({{"subject", subject}, {"known", known}}));
}

Result<> list_revocations(Daemon& daemon, Exchange& exchange) {
  Json rows = Json::array();
  for (const std::string& subject : daemon.trust().revoked()) rows.append(Json::object({{"subject", subject}}));
  return exchange.reply(200, rows);
}

/// An index that was revoked before it was here takes its image with it.
Result<> note_added(Daemon& daemon, const ImageRecord& record) {
  BERTH_TRY(daemon.note_image("image.added", record.name, record.digest));
  const bool revoked = record.root_digest != record.digest && contains(daemon.trust().revoked(), record.root_digest);
  return revoked ? daemon.revoke(record.digest) : Result<>();
}

Result<> import_archive(Daemon& daemon, Exchange& exchange) {
  const ImageName name = BERTH_TRY(ImageName::parse(exchange.parameter("name")));
  const auto source = BERTH_TRY(open_archive(*BERTH_TRY(exchange.body()), daemon.images().scratch(), name));
  const auto still_wanted = [&exchange](const LayerProgress& /*progress*/) {
    return exchange.connection().hung_up() ? fail(Status::cancelled, "the client has gone") : Result<>();
  };
  const ImageRecord record = BERTH_TRY(daemon.images().add(name, *source, still_wanted));
  BERTH_TRY(note_added(daemon, record));
  log::info("imported ", record.name, " as ", record.digest);
  return exchange.reply(201, to_json(record));
}

/// Answers with lines of JSON: progress, and last the image or an error. A failure before any progress is a plain
/// error.
Result<> pull(Daemon& daemon, Exchange& exchange) {
  const auto request = BERTH_TRY(exchange.body_as<PullRequest>());
  const ImageName name = BERTH_TRY(ImageName::parse(request.name));
  // Any other name would let a project make the node call a host of its choosing.
  if (exchange.caller.scope != Scope::admin && name.registry != default_registry &&
      !daemon.config().registries.contains(name.registry)) {
    return exchange.forbid(
        cat("a project's token cannot pull from ", name.registry, ", which is not under images.registries"));
  }
  const auto send = [&exchange](const Json& line) -> Result<> {
    if (!exchange.answered()) BERTH_TRY(exchange.begin_stream("application/x-ndjson"));
    return exchange.send_piece(line.text() + '\n');
  };
  if (const auto pulled = daemon.pull_in_backend(request); pulled || pulled.error().status != Status::unsupported) {
    BERTH_TRY(pulled);
    BERTH_TRY(send(Json::object({{"image", to_json(*pulled)}})));
    return exchange.send_piece({});
  }
  // The client sends nothing more, so its socket becomes readable only when it leaves.
  const Deadline until_client_leaves{.cancel_fd = exchange.connection().fd()};
  const auto source =
      BERTH_TRY(open_registry(name, daemon.config().registries, request.credentials, until_client_leaves));
  auto record = daemon.images()
                    .add(name, *source,
                         [&send](const LayerProgress& it) {
                           return send(Json::object({{"progress", to_json(it)}}));
                         })
                    .within("cannot pull ", name.familiar());
  if (const auto noted = record ? note_added(daemon, *record) : Result<>(); !noted) record = noted.error();
  if (!record && !exchange.answered()) return record.error();
  if (record) log::info("pulled ", record->name, " as ", record->digest);
  BERTH_TRY(send(record ? Json::object({{"image", to_json(*record)}}) : error_body(record.error())));
  return exchange.send_piece({});
}

Result<> remove(Daemon& daemon, Exchange& exchange) {
  daemon.let_removals_finish();
  return exchange.reply(200, to_json(BERTH_TRY(daemon.images().remove(exchange.subject))));
}

Result<> prune(Daemon& daemon, Exchange& exchange) {
  const bool all = BERTH_TRY(exchange.flag("all"));
  daemon.let_removals_finish();
  return exchange.reply(200, to_json(BERTH_TRY(daemon.images().prune(all))));
}

}  // namespace

HttpRoutes image_routes(Daemon& daemon) {
  return {{"GET", "/api/images", Access::read_node, {}, on(daemon, list_images)},
          {"POST", "/api/images/import", Access::admin, {"name"}, on(daemon, import_archive)},
          {"POST", "/api/images/pull", Access::write, {}, on(daemon, pull)},
          {"POST", "/api/images/prune", Access::admin, {"all"}, on(daemon, prune)},
          {"POST", "/api/images/sign", Access::admin, {}, on(daemon, sign)},
          {"GET", "/api/revocations", Access::read_node, {}, on(daemon, list_revocations)},
          {"POST", "/api/revocations", Access::admin, {}, on(daemon, revoke)},
          {"GET", "/api/images/*", Access::read_node, {}, on(daemon, show_image)},
          {"DELETE", "/api/images/*", Access::admin, {}, on(daemon, remove)}};
}

}  // namespace berth
