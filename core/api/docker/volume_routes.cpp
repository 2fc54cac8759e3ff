// SPDX-License-Identifier: Apache-2.0
#include "core/api/docker/containers/create_request.hpp"
#include "core/api/docker/resource_names.hpp"
#include "core/api/docker/routes.hpp"
#include "core/api/docker/times.hpp"
#include "core/policy/resources/standalone_resolution.hpp"

namespace berth::api::docker {
namespace {

Result<engine::KnownVolume> volume_named_by(const Request& request) {
  std::optional<engine::KnownVolume> found;
  for (auto& [key, volume] : BERTH_TRY(request.engine.volumes->list({}))) {
    if (volume.record.full_name() == request.subject && (!found || volume.record.has_shared_name()))
      found = std::move(volume);
  }
  if (!found) return fail(Status::not_found, "get ", printable(request.subject), ": no such volume");
  return *std::move(found);
}

Result<> list_volumes(const Request& request) {
  const Filters filters = BERTH_TRY(request.filters(words("dangling driver label name")));
  const auto dangling = BERTH_TRY(filters.flag("dangling"));
  Json rows = Json::array();
  for (const auto& [key, volume] : BERTH_TRY(request.engine.volumes->list({}))) {
    if (dangling != volume.in_use() && filters.passes_exactly("driver", "local") &&
        filters.passes_pattern("name", volume.record.full_name()) &&
        filters.passes_labels(labels_of(volume.record, "volume")))
      rows.append(shown_volume(volume.record));
  }
  return request.reply(Json::object({{"Volumes", rows}, {"Warnings", Json()}}));
}

Result<> inspect_volume(const Request& request) {
  return request.reply(shown_volume(BERTH_TRY(volume_named_by(request)).record));
}

Result<> create_volume(const Request& request) {
  const Json body = BERTH_TRY(request.http.json_body());
  const Fields fields(body);
  VolumeSpec spec{{.name = fields.text("Name"), .labels = fields.map("Labels")}};
  const auto driver = read_volume_driver(spec, fields.text("Driver"), fields.map("DriverOpts"));
  BERTH_TRY(fields.check());
  BERTH_TRY(driver);
  BERTH_TRY(refuse_settings(fields, "ClusterVolumeSpec"));
  if (spec.name.empty()) policy::make_anonymous(spec);
  return request.reply(shown_volume(BERTH_TRY(request.engine.volumes->create({}, spec)).record), 201);
}

// Force does not take a volume that is in use. It only forgives one that is not there.
Result<> remove_volume(const Request& request) {
  const auto volume = volume_named_by(request);
  if (!volume && volume.error().status == Status::not_found && request.flag("force")) return request.acknowledge({});
  const VolumeRecord record = BERTH_TRY(volume).record;
  Strings users;
  for (const std::string& key : volume->users) {
    const auto [project, name] = cut(key, '/');
    users.emplace_back(project == standalone_project ? std::string(name->substr(0, 12)) : "service " + key);
  }
  if (!users.empty())
    return fail(Status::conflict, "remove ", record.full_name(), ": volume is in use - [", join(users), ']');
  return request.acknowledge(request.engine.volumes->remove({record.project, record.name}, false));
}

Result<> prune_volumes(const Request& request) {
  constexpr int first_that_spares_named = 42;
  const Filters filters = BERTH_TRY(request.filters({"label", "label!", "all", "dangling"}));
  const bool all = BERTH_TRY(filters.flag("all")).value_or(request.version < first_that_spares_named);
  Json deleted = Json::array();
  int64_t bytes = 0;
  for (const auto& [key, volume] : BERTH_TRY(request.engine.volumes->list({}, {}, true))) {
    const VolumeRecord& record = volume.record;
    const bool anonymous = record.labels.contains(policy::anonymous_volume_label) || contains(record.name, '@');
    if (volume.in_use() || !record.device.empty() || (!all && !anonymous) ||
        !filters.passes_labels(labels_of(record, "volume")))
      continue;
    const auto removed = request.engine.volumes->remove({record.project, record.name}, false);
    if (!removed && contains(std::array{Status::conflict, Status::not_found}, removed.error().status)) continue;
    BERTH_TRY(removed);
    deleted.append(record.full_name());
    bytes += volume.data().bytes.value_or(0);
  }
  return request.reply(Json::object({{"VolumesDeleted", deleted}, {"SpaceReclaimed", bytes}}));
}

}  // namespace

Routes volume_routes() {
  return {{"GET", "/volumes", list_volumes, Reach::viewer},
          {"GET", "/volumes/*", inspect_volume, Reach::viewer},
          {"POST", "/volumes/create", create_volume},
          {"POST", "/volumes/prune", prune_volumes},
          {"DELETE", "/volumes/*", remove_volume}};
}

}  // namespace berth::api::docker
