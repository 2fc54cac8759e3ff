// SPDX-License-Identifier: Apache-2.0
#include "core/api/docker/images/image_views.hpp"

#include "core/api/docker/times.hpp"
#include "core/model/syntax/units.hpp"

namespace berth::api::docker {
namespace {

/// Nothing unless it is a date.
std::optional<int64_t> image_date_ns(const Json& date) {
  const std::string& text = date.string();
  const auto ms = contains(text, 'T') ? parse_time_ms(text, 0) : Error{};
  return ms ? std::optional(std::min(*ms, INT64_MAX / ns_per_ms) * ns_per_ms) : std::nullopt;
}

Result<> read_image_view(engine::Engine& engine, ImageView& view) {
  view.created_ns = view.records.front().added_ms * ns_per_ms;
  const images::ImageHandle held = BERTH_TRY(engine.image_store.hold(view.id()));
  view.image = *held;
  view.document = BERTH_TRY(engine.image_store.content().config_document(view.image));
  view.created_ns = image_date_ns(view.document["created"]).value_or(view.created_ns);
  return {};
}

std::string parent_of_image(const ImageView& view) {
  const auto has_parent = [](const images::ImageRecord& it) { return !it.parent.empty(); };
  const auto found = std::ranges::find_if(view.records, has_parent);
  return found != view.records.end() ? found->parent : "";
}

}  // namespace

std::vector<ImageView> ImageView::all(engine::Engine& engine) {
  std::map<std::string, ImageView> by_id;
  for (const images::ImageRecord& record : engine.image_store.list()) by_id[record.digest].records.push_back(record);
  std::vector<ImageView> views;
  for (auto& [id, view] : by_id) {
    (void)read_image_view(engine, view);  // One that is damaged is listed too, so that it can be removed.
    views.push_back(std::move(view));
  }
  std::ranges::stable_sort(views, std::greater(), &ImageView::created_ns);
  return views;
}

Result<ImageView> ImageView::find(engine::Engine& engine, const std::string& name) {
  const images::ImageRecord record = BERTH_TRY(choose_image(engine, name));
  ImageView view{engine.image_store.match(record.digest).value_or({{record}}).records};
  if (const auto read = read_image_view(engine, view); !read) return image_error(read.error(), name);
  return view;
}

Strings ImageView::tags() const {
  Strings found;
  for (const images::ImageRecord& record : records)
    if (const auto name = record.parsed_name(); name && !name->tag.empty()) found.push_back(name->familiar());
  return found;
}

Strings ImageView::digests() const {
  std::set<std::string> found;
  for (const images::ImageRecord& record : records) {
    auto name = record.parsed_name();
    if (!name) continue;
    // A push sends the manifest as it is, so that is the digest that a registry would give it.
    if (name->digest.empty()) name->digest = record.pulled ? record.root_digest : record.digest;
    name->tag.clear();
    found.insert(name->familiar());
  }
  return {found.begin(), found.end()};
}

StringMap ImageView::labels() const {
  StringMap found;
  for (const Json& label : document["config"]["Labels"]) found[label.key()] = label.string();
  return found;
}

int64_t ImageView::bytes_shared_among(const std::vector<ImageView>& views) const {
  int64_t bytes = 0;
  for (const images::Layer& layer : image.layers) {
    const auto has_it = [&](const ImageView& other) {
      return other.id() != id() && std::ranges::count(other.image.layers, layer.digest, &images::Layer::digest) > 0;
    };
    if (std::ranges::any_of(views, has_it)) bytes += layer.size;
  }
  return bytes;
}

Json ImageView::summary(const Request& request) const {
  const int64_t bytes = records.front().bytes;
  Json row = Json::object({{"Id", id()},
                           {"ParentId", parent_of_image(*this)},
                           {"RepoTags", to_json(tags())},
                           {"RepoDigests", to_json(digests())},
                           {"Created", created_ns / ns_per_second},
                           {"Size", bytes},
                           {"SharedSize", -1},
                           {"Labels", to_json(labels())},
                           {"Containers", -1}});
  if (request.version < 44) row.put("VirtualSize", bytes);
  if (request.version < 43 && row["RepoDigests"].size() == 0) {
    row.put("RepoTags", to_json(Strings{"<none>:<none>"}));
    row.put("RepoDigests", to_json(Strings{"<none>@<none>"}));
  }
  return row;
}

Result<Json> ImageView::details(const Request& request) const {
  // Clients index these without looking.
  Json config = Json::object({{"User", ""},
                              {"Env", {}},
                              {"Cmd", {}},
                              {"Volumes", {}},
                              {"WorkingDir", ""},
                              {"Entrypoint", {}},
                              {"OnBuild", {}},
                              {"Labels", {}}});
  const Json own = BERTH_TRY(image_config(request.engine, image));
  for (const Json& setting : own) {
    // A trigger may be an ENV.
    if (!request.read_only || !contains(Strings{"env", "onbuild"}, lower(setting.key())))
      config.put(setting.key(), setting);
  }
  Strings layers;
  for (const images::Layer& layer : image.layers) layers.push_back(layer.diff_id);
  int64_t tagged_ms = 0;
  for (const images::ImageRecord& record : records)
    if (!record.is_nameless()) tagged_ms = std::max(tagged_ms, record.added_ms);
  const Json& last_step = document["history"].at(document["history"].size() - 1);
  const auto [os, architecture] = cut(image.platform, '/');
  const std::string created =
      image_date_ns(document["created"]) ? document["created"].string() : format_moment(created_ns);
  Json all =
      Json::object({{"Id", id()},
                    {"RepoTags", to_json(tags())},
                    {"RepoDigests", to_json(digests())},
                    {"Parent", parent_of_image(*this)},
                    {"Comment", (document.find("comment") != nullptr ? document : last_step)["comment"].string()},
                    {"Created", created},
                    {"DockerVersion", document["docker_version"].string()},
                    {"Author", document["author"].string()},
                    {"Config", config},
                    {"Architecture", architecture.value_or("")},
                    {"Os", os},
                    {"Size", records.front().bytes},
                    {"GraphDriver", Json::object({{"Name", "overlayfs"}, {"Data", {}}})},
                    {"RootFS", Json::object({{"Type", "layers"}, {"Layers", to_json(layers)}})},
                    {"Metadata", Json::object({{"LastTagTime", format_moment(tagged_ms * ns_per_ms)}})}});
  if (!document["variant"].string().empty()) all.put("Variant", document["variant"]);
  if (request.version < 44) all.put("VirtualSize", records.front().bytes);
  return all;
}

Json ImageView::history(const Request& request) const {
  std::vector<Json> steps;
  size_t layers = 0;
  const auto add_step = [&](const Json& entry) {
    const bool has_layer = !entry["empty_layer"].boolean() && layers < image.layers.size();
    steps.push_back(Json::object({{"Id", "<missing>"},
                                  {"Created", image_date_ns(entry["created"]).value_or(created_ns) / ns_per_second},
                                  {"CreatedBy", request.read_only ? "" : entry["created_by"].string()},
                                  {"Tags", {}},
                                  {"Size", has_layer ? image.layers[layers++].size : 0},
                                  {"Comment", entry["comment"].string()}}));
  };
  for (const Json& entry : document["history"]) add_step(entry);
  while (layers < image.layers.size()) add_step({});
  if (!steps.empty()) {
    steps.back().put("Id", id());
    if (!tags().empty()) steps.back().put("Tags", to_json(tags()));
  }
  Json newest_first = Json::array();
  for (; !steps.empty(); steps.pop_back()) newest_first.append(std::move(steps.back()));
  return newest_first;
}

Result<Json> image_summaries(const Request& request) {
  const std::vector<ImageView> views = ImageView::all(request.engine);
  std::map<std::string, int> users;
  for (const engine::Container& container : request.engine.containers->list()) ++users[container.version.image.digest];
  Json rows = Json::array();
  for (const ImageView& view : views) {
    Json& row = rows.append(view.summary(request));
    row.put("SharedSize", view.bytes_shared_among(views));
    row.put("Containers", users[view.id()]);
  }
  return rows;
}

}  // namespace berth::api::docker
