#include "core/api/routes.hpp"
#include "core/images/archive_source.hpp"
#include "core/images/registry_source.hpp"
#include "core/log/log.hpp"
#include "core/model/requests.hpp"
#include "core/node/volumes.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

Result<> list(Node& node, Exchange& exchange) { return exchange.reply(200, to_json(node.images().list())); }

Result<> import_archive(Node& node, Exchange& exchange) {
  const ImageName name = BERTH_TRY(ImageName::parse(exchange.parameter("name")));
  const auto source = BERTH_TRY(open_archive(*BERTH_TRY(exchange.body()), node.images().scratch(), name));
  const auto still_wanted = [&exchange](const LayerProgress& /*progress*/) {
    return exchange.connection().hung_up() ? fail(Status::cancelled, "the client has gone") : Result<>();
  };
  const ImageRecord record = BERTH_TRY(node.images().add(name, *source, still_wanted));
  log::info("imported ", record.name, " as ", record.digest);
  return exchange.reply(201, to_json(record));
}

/// The backend that is to fetch the image itself, if any. An image in the node's store would run in its place.
std::optional<std::string> pulling_backend(Node& node, const PullRequest& request) {
  if (!request.use || node.images().find(request.name)) return std::nullopt;
  return node.await<std::optional<std::string>>([&](const auto& done) {
    node.registry().choose(
        {request.use->backend, request.use->isolation}, [&node, done](Result<LoadedBackend*> chosen) {
          const bool own = chosen && contains(node.registry().status_of(**chosen).operations, operations::prepare.name);
          done(own ? std::optional((*chosen)->manifest.name) : std::nullopt);
        });
  });
}

Result<> pull_in_backend(Node& node, Exchange& exchange, const std::string& backend, const ImageName& name,
                         const CredentialMap& credentials) {
  PrepareRequest request{.name = name.full(), .pull = true};
  if (const auto found = credentials.find(registry_key(name.registry)); found != credentials.end())
    request.credentials = found->second;
  const PrepareReply reply =
      BERTH_TRY(call_backend(node, backend, operations::prepare, " " + name.full(), request, prepare_time)
                    .within("cannot pull ", name.familiar()));
  log::info("backend ", backend, " pulled ", name.full(), " as ", reply.digest);
  BERTH_TRY(exchange.begin_stream("application/x-ndjson"));
  BERTH_TRY(exchange.send_piece(Json::object({{"image", to_json(ImageId{name.full(), reply.digest})}}).text() + '\n'));
  return exchange.send_piece({});
}

/// Answers with lines of JSON: progress, and last the image or an error. A failure before any progress is a plain
/// error.
Result<> pull(Node& node, Exchange& exchange) {
  const auto request = BERTH_TRY(exchange.body_as<PullRequest>());
  const ImageName name = BERTH_TRY(ImageName::parse(request.name));
  // Any other name would let a project make the node call a host of its choosing.
  if (exchange.caller.scope != Scope::admin && name.registry != default_registry &&
      !node.config().registries.contains(name.registry)) {
    return exchange.forbid(
        cat("a project's token cannot pull from ", name.registry, ", which is not under images.registries"));
  }
  if (const auto backend = pulling_backend(node, request)) {
    auto pulled = pull_in_backend(node, exchange, *backend, name, request.credentials);
    if (pulled || pulled.error().status != Status::unsupported) return pulled;
  }
  // The client sends nothing more, so its socket becomes readable only when it leaves.
  const Deadline until_client_leaves{.cancel_fd = exchange.connection().fd()};
  const auto source =
      BERTH_TRY(open_registry(name, node.config().registries, request.credentials, until_client_leaves));
  const auto send = [&exchange](const Json& line) -> Result<> {
    if (!exchange.answered()) BERTH_TRY(exchange.begin_stream("application/x-ndjson"));
    return exchange.send_piece(line.text() + '\n');
  };
  const auto record = node.images()
                          .add(name, *source,
                               [&send](const LayerProgress& it) {
                                 return send(Json::object({{"progress", to_json(it)}}));
                               })
                          .within("cannot pull ", name.familiar());
  if (!record && !exchange.answered()) return record.error();
  if (record) log::info("pulled ", record->name, " as ", record->digest);
  BERTH_TRY(send(record ? Json::object({{"image", to_json(*record)}}) : error_body(record.error())));
  return exchange.send_piece({});
}

Result<> remove(Node& node, Exchange& exchange) {
  let_removals_finish(node);
  return exchange.reply(200, to_json(BERTH_TRY(node.images().remove(exchange.subject))));
}

Result<> prune(Node& node, Exchange& exchange) {
  const bool all = BERTH_TRY(exchange.flag("all"));
  let_removals_finish(node);
  return exchange.reply(200, to_json(BERTH_TRY(node.images().prune(all))));
}

}  // namespace

HttpRoutes image_routes(Node& node) {
  return {{"GET", "/api/images", Access::read_node, {}, on(node, list)},
          {"POST", "/api/images/import", Access::admin, {"name"}, on(node, import_archive)},
          {"POST", "/api/images/pull", Access::write, {}, on(node, pull)},
          {"POST", "/api/images/prune", Access::admin, {"all"}, on(node, prune)},
          {"DELETE", "/api/images/*", Access::admin, {}, on(node, remove)}};
}

}  // namespace berth
