// SPDX-License-Identifier: Apache-2.0
// The images that are here: showing, naming and removing them, and moving them as archives.
#include <fnmatch.h>

#include "core/api/docker/images/image_views.hpp"
#include "core/api/docker/routes.hpp"

namespace berth::api::docker {
namespace {

/// The names that a pattern of `reference` fits, with or without their tags.
Strings image_names_fitting(const Filters& filters, Strings names) {
  std::erase_if(names, [&filters](const std::string& name) {
    const std::string repository = name.substr(0, contains(name, '@') ? name.find('@') : name.rfind(':'));
    const std::string full = ImageName::parse(name).value_or({}).full();
    return !filters.passes("reference", [&](const std::string& pattern) {
      return std::ranges::any_of(std::array{name, repository, full}, [&pattern](const std::string& form) {
        return ::fnmatch(pattern.c_str(), form.c_str(), FNM_PATHNAME) == 0;
      });
    });
  });
  return names;
}

/// The open interval in which an image must have been created.
Result<std::pair<int64_t, int64_t>> image_period(const Request& request, const Filters& filters) {
  std::pair period(INT64_MIN, BERTH_TRY(filters.time_ns("until")).value_or(INT64_MAX));
  for (const std::string& name : filters.values("since"))
    period.first = std::max(period.first, BERTH_TRY(ImageView::find(request.engine, name)).created_ns);
  for (const std::string& name : filters.values("before"))
    period.second = std::min(period.second, BERTH_TRY(ImageView::find(request.engine, name)).created_ns);
  return period;
}

// `all` changes nothing, since no image here is only a step towards another.
Result<> list_images(const Request& request) {
  const Filters filters = BERTH_TRY(request.filters({"before", "dangling", "label", "reference", "since", "until"}));
  const auto dangling = BERTH_TRY(filters.flag("dangling"));
  const auto period = BERTH_TRY(image_period(request, filters));
  // Before 1.41 a client could give one reference as `filter`.
  const std::string old_filter = request.version < 41 ? request.parameter("filter") : "";
  const Json as_filters = Json::object({{"reference", to_json(Strings{old_filter})}});
  const Filters references = old_filter.empty() ? filters : BERTH_TRY(Filters::parse(as_filters.text(), {"reference"}));

  const std::vector<ImageView> views = ImageView::all(request.engine);
  Json rows = Json::array();
  for (const ImageView& view : views) {
    if (view.created_ns <= period.first || view.created_ns >= period.second) continue;
    if (!filters.passes_labels(view.labels()) || (dangling && *dangling != view.digests().empty())) continue;
    Json row = view.summary(request);
    if (request.flag("shared-size")) row.put("SharedSize", view.bytes_shared_among(views));
    if (references.has("reference")) {
      const Strings tags = image_names_fitting(references, view.tags());
      const Strings digests = image_names_fitting(references, view.digests());
      if (tags.empty() && digests.empty()) continue;
      row.put("RepoTags", to_json(tags));
      row.put("RepoDigests", to_json(digests));
    }
    rows.append(std::move(row));
  }
  return request.reply(rows);
}

Result<> inspect_image(const Request& request) {
  return request.reply(BERTH_TRY(BERTH_TRY(ImageView::find(request.engine, request.subject)).details(request)));
}

Result<> show_image_history(const Request& request) {
  return request.reply(BERTH_TRY(ImageView::find(request.engine, request.subject)).history(request));
}

Result<> tag_image(const Request& request) {
  const auto name = BERTH_TRY(image_name_in(request, request.parameter("repo")));
  if (!name) return invalid("the parameter repo must give the image's new name");
  const auto tagged = request.engine.images->tag(request.subject, *name);
  return request.acknowledge(tagged ? tagged : image_error(tagged.error(), request.subject), 201);
}

Json image_removals(const images::Pruned& pruned) {
  Json rows = Json::array();
  std::set<std::string> names;
  for (const images::ImageRecord& record : pruned.records)
    if (!record.is_nameless() && names.insert(record.name).second)
      rows.append(Json::object({{"Untagged", record.label()}}));
  for (const std::string& digest : pruned.digests) rows.append(Json::object({{"Deleted", digest}}));
  return rows;
}

Result<> remove_image(const Request& request) {
  const auto pruned = request.engine.images->untag(request.subject, request.flag("force"));
  if (pruned) return request.reply(image_removals(*pruned));
  if (pruned.error().status != Status::conflict) return image_error(pruned.error(), request.subject);
  return fail(Status::conflict, "conflict: unable to delete ", printable(request.subject), " (",
              pruned.error().is(engine::image_running) ? "cannot" : "must", " be forced) - ", pruned.error().message);
}

Result<> prune_images(const Request& request) {
  const Filters filters = BERTH_TRY(request.filters({"dangling", "label", "label!", "until"}));
  const bool only_dangling = BERTH_TRY(filters.flag("dangling")).value_or(true);
  const int64_t until_ns = BERTH_TRY(filters.time_ns("until")).value_or(INT64_MAX);
  std::set<std::string> chosen;
  for (const ImageView& view : ImageView::all(request.engine))
    if (view.created_ns < until_ns && filters.passes_labels(view.labels())) chosen.insert(view.id());
  const images::Pruned pruned = BERTH_TRY(request.engine.images->prune(!only_dangling, chosen));
  return request.reply(Json::object({{"ImagesDeleted", image_removals(pruned)}, {"SpaceReclaimed", pruned.bytes}}));
}

Result<> load_images(const Request& request) {
  const auto loaded = [&request](const images::ImageRecord& record) {
    const std::string line = cat("Loaded image", record.is_nameless() ? " ID: " : ": ", record.label(), '\n');
    return request.send_line(Json::object({{"stream", line}}));
  };
  return end_image_progress(request, request.engine.images->load(request.http, request.http.upload(), loaded));
}

// A failure in mid-stream leaves the reply without its end, so that no client takes the archive for whole.
Result<> save_images(const Request& request) {
  const Strings names = request.subject.empty() ? request.http.parameters("names") : Strings{request.subject};
  if (names.empty()) return invalid("the parameter names must give at least one image");
  const auto send = [&request](std::string_view piece) { return request.http.stream("application/x-tar", piece); };
  auto saved = request.engine.images->save(names, send);
  if (saved) return send({});
  for (const std::string& name : saved.error().is(images::image_missing) ? names : Strings{})
    if (request.engine.images->tags_of(name).empty()) BERTH_TRY(choose_image(request.engine, name));
  return saved;
}

Result<> search_images(const Request& /*request*/) {
  return fail(Status::unsupported, "berth does not search registries; use the registry's own site, or skopeo");
}

}  // namespace

Routes image_routes() {
  return {{"GET", "/images/json", list_images, Reach::viewer},
          {"GET", "/images/get", save_images},
          {"GET", "/images/search", search_images},
          {"POST", "/images/load", load_images},
          {"POST", "/images/prune", prune_images},
          {"GET", "/images/*/json", inspect_image, Reach::viewer},
          {"GET", "/images/*/history", show_image_history, Reach::viewer},
          {"GET", "/images/*/get", save_images},
          {"POST", "/images/*/tag", tag_image},
          {"DELETE", "/images/*", remove_image}};
}

}  // namespace berth::api::docker
