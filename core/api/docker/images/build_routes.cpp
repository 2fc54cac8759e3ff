// SPDX-License-Identifier: Apache-2.0
// The classic POST /build, whose context comes whole, as a tar.
#include "core/api/docker/images/images.hpp"
#include "core/api/docker/routes.hpp"
#include "core/api/docker/times.hpp"
#include "core/base/text_file.hpp"
#include "core/build/context/folder_tree.hpp"
#include "core/build/selection.hpp"
#include "core/model/syntax/short_syntax.hpp"
#include "core/model/syntax/units.hpp"
#include "internal/base64.hpp"

namespace berth::api::docker {
namespace {

/// Tells a build in the words of Docker's classic builder, which clients look for.
class ClassicRequester : public build::Requester {
 public:
  ClassicRequester(const Request& request, std::shared_ptr<const build::FileTree> context)
      : request_(request), context_(std::move(context)) {}

  Result<> tell(const BuildProgress& progress) override {
    if (is_quiet_) return {};
    const std::string data = base64_decode(progress.data_b64).value_or("");
    switch (progress.state) {
      case StepState::started:
        if (progress.number == 0) return say(progress.text + '\n');
        return say(cat("Step ", progress.number, '/', progress.total, " : ",
                       progress.stage.empty() ? "" : cat('[', progress.stage, "] "), progress.text, '\n'));
      case StepState::output: return say(data);
      case StepState::errors: return say(cat("\x1b[91m", data, "\x1b[0m"));
      case StepState::cached: return say(" ---> Using cache\n");
      default: return {};
    }
  }

  Result<> ask(const BuildQuestion& question, const Answer& read) override {
    if (question.wants != Asked::credentials) return fail(Status::unsupported, "this route takes only one context");
    CredentialMap all;
    for (const Json& given : json_in_header(request_, "x-registry-config")) {
      if (const auto credentials = BERTH_TRY(registry_credentials(given).within("X-Registry-Config")))
        all[registry_key(given.key())] = *credentials;
    }
    StringReader answer(to_json(all).text());
    return read(answer);
  }

  std::shared_ptr<const build::FileTree> uploaded_context() override { return context_; }

  Result<> say(const std::string& text) {
    const std::lock_guard lock(mutex_);
    return request_.send_line(Json::object({{"stream", text}}));
  }

 private:
  const Request& request_;
  const bool is_quiet_ = request_.flag("q");
  std::shared_ptr<const build::FileTree> context_;
  std::mutex mutex_;
};

Result<Json> json_parameter(const Request& request, const std::string& name) {
  const std::string text = request.parameter(name);
  return text.empty() ? Json() : Json::parse(text).within(name);
}

Result<> refuse_unsupported(const Request& request) {
  if (request.parameter("version") == "2")
    return fail(Status::unsupported,
                "berth does not serve BuildKit's protocol; set DOCKER_BUILDKIT=0, or use `berth build`");
  for (const std::string& name :
       words("remote squash outputs cgroupparent cpusetcpus cpusetmems cpushares securityopt")) {
    if (request.flag(name) && request.parameter(name) != "null" && request.parameter(name) != "[]")
      return fail(Status::unsupported, "berth does not support a build's ", name);
  }
  if (request.flag("isolation") && request.parameter("isolation") != "default")
    return fail(Status::unsupported, "berth does not support the isolation ", quote(request.parameter("isolation")));
  return {};
}

Result<BuildRequest> read_build_options(const Request& request) {
  BERTH_TRY(refuse_unsupported(request));
  BuildRequest options{.tags = request.http.parameters("t"),
                       .target = request.parameter("target"),
                       .platform = request.parameter("platform")};
  std::erase(options.tags, "");
  for (const Json& argument : BERTH_TRY(json_parameter(request, "buildargs")))
    if (!argument.is_null()) options.arguments[argument.key()] = argument.string();
  for (const Json& label : BERTH_TRY(json_parameter(request, "labels"))) options.labels[label.key()] = label.string();
  for (const Json& limit : BERTH_TRY(json_parameter(request, "ulimits")))
    options.ulimits[limit["Name"].string()] = {limit["Soft"].integer(), limit["Hard"].integer()};
  for (const std::string& host : request.http.parameters("extrahosts")) add_extra_host(options.extra_hosts, host);
  options.no_cache = request.flag("nocache");
  options.pull = request.flag("pull");
  if (const std::string network = request.parameter("networkmode"); network != "default" && network != "bridge")
    options.network = network;
  options.memory_bytes = BERTH_TRY(request.number("memory")).value_or(0);
  options.shm_bytes = BERTH_TRY(request.number("shmsize")).value_or(0);
  const int64_t period = BERTH_TRY(request.number("cpuperiod")).value_or(0);
  const int64_t quota = std::clamp<int64_t>(BERTH_TRY(request.number("cpuquota")).value_or(0), 0, INT32_MAX);
  options.cpu_millis = quota * 1000 / (period > 0 ? period : 100'000);
  return options;
}

Result<> run_classic_build(const Request& request) {
  engine::Engine& engine = request.engine;
  BuildRequest options = BERTH_TRY(read_build_options(request));
  BERTH_TRY(engine.builds->admit(request.http.caller, {}, options));
  build::ScratchFolder scratch(engine.image_store.scratch());
  const std::string folder = BERTH_TRY(scratch.new_folder());
  Reader& upload = *BERTH_TRY(request.http.body());
  BERTH_TRY(build::unpack_into(folder, upload, engine.image_store.content().max_layer_bytes()).within("the context"));
  BERTH_TRY(upload.drain([](std::string_view /*padding*/) { return Result<>(); }));
  // No link that was uploaded leads out of the folder.
  const build::FolderTree all(folder, build::FolderTree::Owners::root);
  const std::string named = request.parameter("dockerfile");
  options.dockerfile_name = named.empty() || named == "Dockerfile" ? build::usual_dockerfile_in(folder) : named;
  const auto dockerfile = BERTH_TRY(build::follow(all, options.dockerfile_name)).entry;
  if (!dockerfile || !dockerfile->is_file())
    return invalid("Cannot locate specified Dockerfile: ", printable(options.dockerfile_name));
  options.dockerfile = BERTH_TRY(read_text_file(dockerfile->file));
  const auto ignored = BERTH_TRY(build::follow(all, options.dockerfile_name + ".dockerignore")).entry;
  ClassicRequester requester(request,
                             BERTH_TRY(build::context_in(folder, ignored && ignored->is_file() ? ignored->file : "")));
  engine::BuildOrder order{request.http, {}, std::move(options), requester};
  const std::string digest = BERTH_TRY(engine.builds->build(order)).digest;
  if (request.flag("q")) return requester.say(digest + '\n');
  BERTH_TRY(request.send_line(Json::object({{"aux", Json::object({{"ID", digest}})}})));
  BERTH_TRY(requester.say(cat("Successfully built ", digest.substr(7, 12), '\n')));
  for (const std::string& tag : order.request.tags)
    BERTH_TRY(requester.say(cat("Successfully tagged ", ImageName::parse(tag)->familiar(), '\n')));
  return {};
}

Result<> build_from_tar(const Request& request) {
  const auto built = run_classic_build(request);
  if (built || !built.error().is(build::step_failed)) return end_image_progress(request, built);
  const Error& why = built.error();
  const Json detail = Json::object({{"code", why.system_code}, {"message", why.message}});
  BERTH_TRY(request.send_line(Json::object({{"errorDetail", detail}, {"error", why.message}})));
  return request.end_stream();
}

Result<> prune_builds(const Request& request) {
  const Filters filters = BERTH_TRY(request.filters({"until", "unused-for"}));
  const auto kept_bytes = BERTH_TRY(request.number("keep-storage")).value_or(0);
  int64_t before_ms = kept_bytes > 0 ? 0 : INT64_MAX;
  for (const char* name : {"until", "unused-for"}) {
    for (const std::string& time : filters.values(name)) before_ms = BERTH_TRY(parse_time_ms(time, now_ms()));
  }
  const BuildCacheUse removed =
      BERTH_TRY(request.engine.builds->prune_cache(before_ms, kept_bytes > 0 ? kept_bytes : INT64_MAX));
  return request.reply(Json::object({{"CachesDeleted", Json()}, {"SpaceReclaimed", removed.bytes}}));
}

}  // namespace

Result<Json> build_cache_rows(const Request& request) {
  const BuildCacheUse use = BERTH_TRY(request.engine.builds->cache_use());
  Json rows = Json::array();
  if (use.entries == 0) return rows;
  rows.append(Json::object({{"ID", "build-cache"},
                            {"Type", "regular"},
                            {"Description", cat(use.entries, " steps, contexts and cache mounts")},
                            {"InUse", false},
                            {"Shared", false},
                            {"Size", use.bytes},
                            {"CreatedAt", format_moment(now_ns())}}));
  return rows;
}

Routes build_routes() { return {{"POST", "/build", build_from_tar}, {"POST", "/build/prune", prune_builds}}; }

}  // namespace berth::api::docker
