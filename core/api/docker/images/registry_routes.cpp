// SPDX-License-Identifier: Apache-2.0
// Images from elsewhere and to elsewhere: pull, import and push, and what else a registry is asked.
#include "core/api/docker/fields.hpp"
#include "core/api/docker/images/images.hpp"
#include "core/api/docker/routes.hpp"
#include "core/build/dockerfile/settings.hpp"
#include "core/images/registry_transport.hpp"
#include "core/model/protocol/error_codes.hpp"
#include "core/model/protocol/limits.hpp"
#include "core/model/syntax/units.hpp"
#include "internal/base64.hpp"
#include "internal/tar/tar_reader.hpp"

namespace berth::api::docker {
namespace {

/// From X-Registry-Auth. Clients that have none to give fill it with anything, and Docker then goes on without.
Result<CredentialMap> registry_auth(const Request& request, const ImageName& name) {
  // What is left of the body would be taken for the client's leaving.
  BERTH_TRY(BERTH_TRY(request.http.body())->rest(max_json_bytes).within("the request"));
  const Json given = json_in_header(request, "x-registry-auth");
  if (given.type() != BERTH_JSON_OBJECT) return CredentialMap{};
  const auto credentials = BERTH_TRY(registry_credentials(given).within("X-Registry-Auth"));
  return credentials ? CredentialMap{{name.registry, *credentials}} : CredentialMap{};
}

bool names_every_tag(const Request& request, const std::string& written) {
  return request.parameter("tag").empty() && written.find_first_of(":@", written.rfind('/') + 1) == std::string::npos;
}

Result<> send_registry_status(const Request& request, const std::string& status) {
  return request.send_line(Json::object({{"status", status}}));
}

/// What Docker calls the stages of a layer's transfer. Compose draws its bars by these words.
struct TransferWords {
  const char* waiting;
  const char* moving;
  const char* done;
  const char* skipped;
};

/// The lines of one pull or push. Its heading waits for the first of them, so that an early failure has a status.
class TransferLines {
 public:
  TransferLines(const Request& request, Json heading, TransferWords words)
      : request_(request), heading_(std::move(heading)), words_(words) {}

  Result<> send(const Json& line) {
    if (!heading_.is_null()) BERTH_TRY(request_.send_line(std::exchange(heading_, {})));
    return request_.send_line(line);
  }

  images::Progress progress() {
    return [this](const images::LayerProgress& layer) -> Result<> {
      if (layer.was_here && !layer.done) return {};
      const bool moving = !layer.done && layer.bytes > 0;
      const char* status = layer.was_here ? words_.skipped
                           : layer.done   ? words_.done
                           : moving       ? words_.moving
                                          : words_.waiting;
      Json line =
          Json::object({{"status", status}, {"progressDetail", Json::object()}, {"id", layer.digest.substr(7, 12)}});
      if (moving) {
        line.put("progressDetail", Json::object({{"current", layer.bytes}, {"total", layer.total}}));
        line.put("progress", cat(format_bytes(layer.bytes), '/', format_bytes(layer.total)));
      }
      return send(line);
    };
  }

 private:
  const Request& request_;
  Json heading_;
  TransferWords words_;
};

/// Clients tell these two failures by Docker's words.
Error pull_error(const Error& error, const ImageName& name) {
  if (error.is(images::registry_denied))
    return fail(Status::not_found, "pull access denied for ", name.familiar(), ": ", error.message);
  if (error.is(images::other_platform)) return fail(Status::not_found, "no matching manifest: ", error.message);
  return error.status == Status::not_found ? error.within("manifest for ", name.familiar(), " not found") : error;
}

/// Returns whether the name now leads to another image than before.
Result<bool> pull_one_image(const Request& request, const ImageName& name, const CredentialMap& credentials) {
  const Json heading = Json::object(
      {{"status", "Pulling from " + name.repository}, {"id", name.digest.empty() ? name.tag : name.digest}});
  TransferLines lines(request, heading, {"Pulling fs layer", "Downloading", "Pull complete", "Already exists"});
  const images::Match before = request.engine.image_store.match(name.full()).value_or({});
  const PullRequest wanted{name.full(), credentials, {}, request.parameter("platform")};
  const auto pulled = request.engine.images->pull(request.http, {}, wanted, lines.progress(), images::Displaced::kept);
  if (!pulled) return pull_error(pulled.error(), name);
  const auto& record = std::get<images::ImageRecord>(*pulled);
  BERTH_TRY(lines.send(Json::object({{"status", "Digest: " + record.root_digest}})));
  return std::ranges::count(before.records, record.digest, &images::ImageRecord::digest) == 0;
}

Result<> pull_image(const Request& request) {
  const std::string written = request.parameter("fromImage");
  const ImageName name = *BERTH_TRY(image_name_in(request, written));
  const CredentialMap credentials = BERTH_TRY(registry_auth(request, name));
  BERTH_TRY(check_platform(request.parameter("platform")).within("invalid platform"));
  const bool every_tag = names_every_tag(request, written);
  std::vector<ImageName> names{name};
  if (every_tag) {
    const auto tags = request.engine.images->tags_in_registry(request.http, name, credentials);
    if (!tags) return pull_error(tags.error(), name);
    if (tags->empty()) return fail(Status::not_found, "the repository ", written, " has no tag");
    names.clear();
    for (const std::string& tag : *tags) names.push_back(BERTH_TRY(ImageName::parse(cat(written, ':', tag))));
  }
  bool newer = false;
  for (const ImageName& one : names) newer |= BERTH_TRY(pull_one_image(request, one, credentials));
  const std::string shown = name.familiar();
  return send_registry_status(request, cat("Status: ", newer ? "Downloaded newer image" : "Image is up to date",
                                           " for ", every_tag ? shown.substr(0, shown.rfind(':')) : shown));
}

Result<> import_image(const Request& request) {
  if (request.parameter("fromSrc") != "-")
    return fail(Status::unsupported,
                "berth fetches no archive from a URL; send it, as in `curl URL | docker import -`");
  const auto name = BERTH_TRY(image_name_in(request, request.parameter("repo")));
  const std::string message = request.parameter("message");
  images::ImageStep step{.platform = request.parameter("platform"),
                         .comment = message.empty() ? "Imported from -" : message};
  step.settings = BERTH_TRY(build::apply_changes({}, request.http.parameters("changes")));
  step.write_layer = [&request](const PieceSink& take) -> Result<> {
    return read_unpacked(*BERTH_TRY(request.http.body()), take);
  };
  return send_registry_status(request, BERTH_TRY(request.engine.images->derive(request.http, name, step)).digest);
}

Result<> create_image(const Request& request) {
  if (!request.parameter("fromImage").empty()) return end_image_progress(request, pull_image(request));
  if (!request.parameter("fromSrc").empty()) return end_image_progress(request, import_image(request));
  return invalid("give either fromImage, to pull, or fromSrc, to import");
}

Result<> push_tags(const Request& request) {
  const ImageName name = *BERTH_TRY(image_name_in(request, request.subject));
  const CredentialMap credentials = BERTH_TRY(registry_auth(request, name));
  const std::string repository = cat(name.registry, '/', name.repository);
  const auto missing = [](const std::string& what) {
    return fail(Status::not_found, "An image does not exist locally with the tag: ", what);
  };
  std::vector<ImageName> names{name};
  if (names_every_tag(request, request.subject)) {
    names.clear();
    for (const images::ImageRecord& record : request.engine.images->tags_of(repository))
      if (names.empty() || names.back() != record.parsed_name()) names.push_back(*record.parsed_name());
    if (names.empty()) return missing(request.subject);
  }
  TransferLines lines(request, Json::object({{"status", cat("The push refers to repository [", repository, ']')}}),
                      {"Preparing", "Pushing", "Pushed", "Layer already exists"});
  for (const ImageName& one : names) {
    const auto pushed = request.engine.images->push(request.http, one, credentials, lines.progress());
    if (!pushed) return pushed.error().is(images::image_missing) ? missing(one.familiar()) : pushed.error();
    BERTH_TRY(
        lines.send(Json::object({{"status", cat(one.tag, ": digest: ", pushed->digest, " size: ", pushed->size)}})));
    const Json result = Json::object({{"Tag", one.tag}, {"Digest", pushed->digest}, {"Size", pushed->size}});
    BERTH_TRY(lines.send(Json::object({{"progressDetail", Json::object()}, {"aux", result}})));
  }
  return {};
}

Result<> refuse_as_unauthorized(const Request& request, const Error& why) {
  if (!why.is(images::registry_denied)) return why;
  return request.reply(error_message(why.within("unauthorized")), 401);
}

// Not 401, at which older clients would ask for a password on the terminal, and scripts hang.
Result<> push_image(const Request& request) {
  const auto pushed = push_tags(request);
  if (pushed || !pushed.error().is(images::registry_denied)) return end_image_progress(request, pushed);
  return end_image_progress(request, forbid("denied: ", pushed.error().message));
}

Result<> log_in_to_registry(const Request& request) {
  const Json body = BERTH_TRY(request.http.json_body());
  const std::string server = Fields(body).text("serveraddress");
  const auto credentials = BERTH_TRY(registry_credentials(body));
  if (!credentials) return invalid("signing in needs a username and a password, or an identitytoken");
  const std::string registry = server.empty() ? std::string(default_registry) : registry_key(server);
  const auto accepted = request.engine.images->check_credentials(request.http, registry, *credentials);
  if (!accepted) return refuse_as_unauthorized(request, accepted.error());
  return request.reply(Json::object({{"Status", "Login Succeeded"}, {"IdentityToken", ""}}));
}

Result<> inspect_in_registry(const Request& request) {
  const ImageName name = BERTH_TRY(ImageName::parse(request.subject).within("invalid reference format"));
  const auto root =
      request.engine.images->describe_in_registry(request.http, name, BERTH_TRY(registry_auth(request, name)));
  if (!root) return refuse_as_unauthorized(request, root.error());
  return request.reply(Json::object({{"Descriptor", to_json(root->descriptor)}, {"Platforms", root->platforms}}));
}

}  // namespace

Result<std::optional<Credentials>> registry_credentials(const Json& object) {
  const Fields given(object);
  Credentials credentials{given.text("username"), given.text("password"), given.text("identitytoken")};
  if (const auto both = base64_decode(given.text("auth")); both && !both->empty() && credentials.username.empty()) {
    const auto [username, password] = cut(*both, ':');
    std::tie(credentials.username, credentials.password) = std::pair(username, password.value_or(""));
  }
  if (given.has("registrytoken"))
    return fail(Status::unsupported, "berth takes a password or an identitytoken, but no registrytoken");
  BERTH_TRY(given.check());
  if (credentials.username.empty() && credentials.identity_token.empty()) return std::nullopt;
  return credentials;
}

Json json_in_header(const Request& request, std::string_view name) {
  std::string encoded(request.http.header(name));
  std::ranges::replace(encoded, '-', '+');
  std::ranges::replace(encoded, '_', '/');
  return Json::parse(base64_decode(encoded).value_or("")).value_or({});
}

Routes registry_routes() {
  return {{"POST", "/images/create", create_image},
          {"POST", "/images/*/push", push_image},
          {"POST", "/auth", log_in_to_registry},
          {"GET", "/distribution/*/json", inspect_in_registry}};
}

}  // namespace berth::api::docker
