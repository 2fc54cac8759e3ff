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
Result<> report_transfer(Exchange& exchange, const std::function<Result<Json>(const images::Progress&)>& transfer) {
  const auto send = [&exchange](const Json& line) {
    return exchange.stream("application/x-ndjson", line.text() + '\n');
  };
  const auto image = transfer([&send](const images::LayerProgress& it) {
    return send(Json::object({{"progress", to_json(it)}}));
  });
  if (!image && !exchange.answered()) return image.error();
  BERTH_TRY(send(image ? Json::object({{"image", *image}}) : error_body(image.error())));
  return exchange.send_piece({});
}

Result<> pull(engine::Engine& engine, Exchange& exchange) {
  const auto request = BERTH_TRY(exchange.body_as<PullRequest>());
  return report_transfer(exchange, [&](const images::Progress& progress) -> Result<Json> {
    return std::visit([](const auto& image) { return to_json(image); },
                      BERTH_TRY(engine.images->pull(exchange, exchange.project(), request, progress)));
  });
}

Result<> push(engine::Engine& engine, Exchange& exchange) {
  const auto request = BERTH_TRY(exchange.body_as<PushRequest>());
  const ImageName name = BERTH_TRY(ImageName::parse(request.name));
  return report_transfer(exchange, [&](const images::Progress& progress) -> Result<Json> {
    const images::Descriptor pushed = BERTH_TRY(engine.images->push(exchange, name, request.credentials, progress));
    return to_json(ImageId{name.full(), pushed.digest});
  });
}

Result<> tag(engine::Engine& engine, Exchange& exchange) {
  const auto request = BERTH_TRY(exchange.body_as<TagRequest>());
  return exchange.acknowledge(engine.images->tag(request.image, BERTH_TRY(ImageName::parse(request.name))));
}

Result<> save(engine::Engine& engine, Exchange& exchange) {
  const Strings names = exchange.parameters("name");
  if (names.empty()) return invalid("name an image");
  BERTH_TRY(engine.images->save(names, [&exchange](std::string_view piece) {
    return piece.empty() ? Result<>() : exchange.stream("application/x-tar", piece);
  }));
  return exchange.send_piece({});
}

Result<> log_in(engine::Engine& engine, Exchange& exchange) {
  const auto request = BERTH_TRY(exchange.body_as<LoginRequest>());
  return exchange.acknowledge(
      engine.images->check_credentials(exchange, registry_key(request.registry), request.credentials));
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
          {"POST", "/api/images/push", Access::admin, push},
          {"POST", "/api/images/tag", Access::admin, tag},
          {"POST", "/api/images/save", Access::admin, save, {"name"}},
          {"POST", "/api/images/login", Access::write, log_in},
          {"POST", "/api/images/prune", Access::admin, prune, {"all"}},
          {"POST", "/api/images/sign", Access::admin, sign},
          {"GET", "/api/revocations", Access::read_node, list_revocations},
          {"POST", "/api/revocations", Access::admin, revoke},
          {"GET", "/api/images/*", Access::read_node, show_image},
          {"DELETE", "/api/images/*", Access::admin, remove_image}};
}

}  // namespace berth::api
