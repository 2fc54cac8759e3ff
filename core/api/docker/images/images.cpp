// SPDX-License-Identifier: Apache-2.0
#include "core/api/docker/images/images.hpp"

#include "core/api/docker/fields.hpp"
#include "core/build/dockerfile/settings.hpp"
#include "internal/image_config.hpp"

namespace berth::api::docker {
namespace {

/// Lays what an image keeps of a container's Config over `settings`.
Result<> merge_image_settings(Json& settings, const Json& config) {
  const Fields given(config);
  for (const char* key : {"User", "WorkingDir", "StopSignal"})
    if (given.has(key)) settings.put(key, given.text(key));
  if (given.has("Entrypoint")) settings.put("Cmd", {});
  for (const char* key : {"Entrypoint", "Cmd", "Shell", "OnBuild"})
    if (given.has(key)) settings.put(key, to_json(given.list(key)));
  if (given.has("StopTimeout")) settings.put("StopTimeout", given.number("StopTimeout"));
  if (given.object("Healthcheck").has("Test")) settings.put("Healthcheck", given.raw("Healthcheck"));

  const auto add_member = [&settings](const char* key, const std::string& name, Json value) {
    settings.put(key, settings.take(key)).put(name, std::move(value));
  };
  for (const auto& [name, value] : given.map("Labels")) add_member("Labels", name, value);
  for (const char* key : {"ExposedPorts", "Volumes"})
    for (const auto& [name, nothing] : given.members(key)) add_member(key, name, Json::object());

  Strings environment = given.list("Env");
  std::set<std::string> names;
  for (const std::string& item : environment) names.emplace(cut(item, '=').first);
  for (const std::string& item : strings_of(settings["Env"]))
    if (!names.contains(std::string(cut(item, '=').first))) environment.push_back(item);
  if (!environment.empty()) settings.put("Env", to_json(environment));
  return given.check();
}

}  // namespace

Error image_error(const Error& error, const std::string& name) {
  if (!error.is(images::image_missing)) return error;
  const auto parsed = ImageName::parse(name);
  const bool as_written = !parsed || is_digest(name) || is_digest("sha256:" + name);
  return fail(Status::not_found, "No such image: ", as_written ? printable(name) : parsed->familiar());
}

Result<images::ImageRecord> choose_image(engine::Engine& engine, const std::string& name, const std::string& platform) {
  BERTH_TRY(check_platform(platform));
  const auto match = engine.image_store.match(name);
  if (!match) return image_error(match.error(), name);
  Strings platforms;
  for (const images::ImageRecord& record : match->records) platforms.push_back(record.platform);
  const auto best = images::PlatformChoice{platform}.best_of(platforms);
  if (!best) {
    return fail(Status::not_found, "image with reference ", printable(name),
                " was found but does not match the specified platform: wanted ", platform,
                ", actual: ", join(platforms));
  }
  return match->records[*best];
}

Result<std::pair<images::ImageRecord, images::ImageHandle>> find_image(engine::Engine& engine, const std::string& name,
                                                                       const std::string& platform) {
  const images::ImageRecord record = BERTH_TRY(choose_image(engine, name, platform));
  auto found = engine.image_store.find(ImageId{record.name, record.digest});
  if (!found) return image_error(found.error(), name);
  return std::pair(record, std::move(found->second));
}

Result<Json> image_config(engine::Engine& engine, const images::Image& image) {
  if (image.config_blob.media_type == images::media::wasm_config)
    return Json::object({{"Entrypoint", to_json(image.config.entrypoint)}});
  const Json document = BERTH_TRY(engine.image_store.content().config_document(image));
  return document["config"].type() == BERTH_JSON_OBJECT ? document["config"] : Json::object();
}

Result<std::optional<ImageName>> image_name_in(const Request& request, const std::string& written) {
  if (written.empty()) return std::nullopt;
  const ImageName name = BERTH_TRY(ImageName::parse(written).within("invalid reference format"));
  const std::string tag = request.parameter("tag");
  if (tag.empty()) return name;
  const std::string whole = cat(name.registry, '/', name.repository, tag.starts_with("sha256:") ? '@' : ':', tag);
  return BERTH_TRY(ImageName::parse(whole).within("invalid reference format"));
}

Result<> end_image_progress(const Request& request, const Result<>& outcome) {
  if (!outcome && !request.http.answered()) return outcome;
  if (!outcome) {
    const Error& why = outcome.error();
    BERTH_TRY(request.send_line(Json::object({{"errorDetail", error_message(why)}, {"error", why.message}})));
  }
  return request.end_stream();
}

Result<> commit_image(const Request& request, const images::Image& base, const Json& container_config,
                      const std::function<Result<>(const PieceSink&)>& write_layer) {
  const auto name = BERTH_TRY(image_name_in(request, request.parameter("repo")));
  Json settings = Json::object();
  BERTH_TRY(merge_image_settings(settings, container_config));
  BERTH_TRY(merge_image_settings(settings, BERTH_TRY(request.http.json_body())));
  images::ImageStep step{.base = &base,
                         .write_layer = write_layer,
                         .created_by = join(strings_of(container_config["Cmd"]), " "),
                         .author = request.parameter("author"),
                         .comment = request.parameter("comment")};
  step.settings = BERTH_TRY(build::apply_changes(std::move(settings), request.http.parameters("changes")));
  const images::ImageRecord record = BERTH_TRY(request.engine.images->derive(request.http, name, step));
  return request.reply(Json::object({{"Id", record.digest}}), 201);
}

}  // namespace berth::api::docker
