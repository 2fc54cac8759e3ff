// SPDX-License-Identifier: Apache-2.0
#include "core/api/v1/routes.hpp"

namespace berth::api {
namespace {

Json image_row(engine::Engine& engine, const images::ImageRecord& record) {
  Json row = to_json(record);
  row.put("signers", to_json(engine.trust.signers(record.digest)));
  row.put("revoked", !engine.trust.check_revocation(record.digest));
  return row;
}

Result<> list_images(engine::Engine& engine, Exchange& exchange) {
  Json rows = Json::array();
  for (const images::ImageRecord& record : engine.image_store.list()) rows.append(image_row(engine, record));
  return exchange.reply(200, rows);
}

Result<> show_image(engine::Engine& engine, Exchange& exchange) {
  return exchange.reply(200, image_row(engine, BERTH_TRY(engine.image_store.find(exchange.subject)).first));
}

Result<> sign(engine::Engine& engine, Exchange& exchange) {
  const auto [image, signer] = BERTH_TRY(engine.images->sign(BERTH_TRY(exchange.body_as<SignRequest>())));
  return exchange.reply(200, Json::object({{"name", image.name}, {"digest", image.digest}, {"signer", signer}}));
}

Result<> revoke(engine::Engine& engine, Exchange& exchange) {
  const engine::Revoked revoked =
      BERTH_TRY(engine.images->revoke(BERTH_TRY(exchange.body_as<RevocationRequest>()).subject));
  return exchange.reply(201, Json::object({{"subject", revoked.subject}, {"known", revoked.known}}));
}

Result<> list_revocations(engine::Engine& engine, Exchange& exchange) {
  Json rows = Json::array();
  for (const std::string& subject : engine.trust.revoked()) rows.append(Json::object({{"subject", subject}}));
  return exchange.reply(200, rows);
}

Result<> import_archive(engine::Engine& engine, Exchange& exchange) {
  const ImageName name = BERTH_TRY(ImageName::parse(exchange.parameter("name")));
  return exchange.reply(
      201, to_json(BERTH_TRY(engine.images->import_archive(exchange, exchange.project(), name,
                                                           exchange.parameter("platform"), exchange.upload()))));
}

/// Answers with lines of JSON: progress, and last the image or an error. A failure before any progress is a plain
/// error.
Result<> pull(engine::Engine& engine, Exchange& exchange) {
  const auto send = [&exchange](const Json& line) {
    return exchange.stream("application/x-ndjson", line.text() + '\n');
  };
  const auto progress = [&send](const images::LayerProgress& it) {
    return send(Json::object({{"progress", to_json(it)}}));
  };
  const auto request = BERTH_TRY(exchange.body_as<PullRequest>());
  const auto image = engine.images->pull(exchange, exchange.project(), request, progress);
  if (!image && !exchange.answered()) return image.error();
  const auto last_line = [](const auto& pulled) { return Json::object({{"image", to_json(pulled)}}); };
  BERTH_TRY(send(image ? std::visit(last_line, *image) : error_body(image.error())));
  return exchange.send_piece({});
}

Result<> remove_image(engine::Engine& engine, Exchange& exchange) {
  return exchange.reply(200, to_json(BERTH_TRY(engine.images->remove(exchange.subject))));
}

Result<> prune(engine::Engine& engine, Exchange& exchange) {
  return exchange.reply(200, to_json(BERTH_TRY(engine.images->prune(BERTH_TRY(exchange.flag("all"))))));
}

}  // namespace

HttpRoutes image_routes() {
  return {{"GET", "/api/images", Access::read_node, list_images},
          {"POST", "/api/images/import", Access::admin, import_archive, {"name", "platform"}},
          {"POST", "/api/images/pull", Access::write, pull},
          {"POST", "/api/images/prune", Access::admin, prune, {"all"}},
          {"POST", "/api/images/sign", Access::admin, sign},
          {"GET", "/api/revocations", Access::read_node, list_revocations},
          {"POST", "/api/revocations", Access::admin, revoke},
          {"GET", "/api/images/*", Access::read_node, show_image},
          {"DELETE", "/api/images/*", Access::admin, remove_image}};
}

}  // namespace berth::api
