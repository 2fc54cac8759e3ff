// SPDX-License-Identifier: Apache-2.0
// The routes of volumes and networks.
#include "core/api/v1/routes.hpp"

namespace berth::api {
namespace {

Json volume_row(const engine::KnownVolume& volume, VolumeStatus copy) {
  copy.in_use = volume.in_use(copy);
  Json row = to_json(copy);
  row.put("full_name", volume.record.full_name());
  row.put("labels", to_json(volume.record.labels));
  row.put("device", volume.record.device);
  row.put("users", to_json(volume.users_of(copy)));
  return row;
}

Result<engine::VolumeName> volume_name_of(const Exchange& exchange) {
  const bool any_full_name = BERTH_TRY(exchange.flag("any_full_name"));
  return engine::VolumeName{exchange.project(), exchange.subject, exchange.parameter("node"), any_full_name};
}

Result<> show_volumes(engine::Engine& engine, Exchange& exchange) {
  const auto volumes = BERTH_TRY(engine.volumes->list(exchange.project(), {}, true));
  Json rows = Json::array();
  for (const auto& [key, volume] : volumes) {
    for (const VolumeStatus& copy : volume.copies) rows.append(volume_row(volume, copy));
    if (volume.copies.empty()) rows.append(volume_row(volume, volume.data()));
  }
  return exchange.reply(200, rows);
}

Result<> post_volume(engine::Engine& engine, Exchange& exchange) {
  const auto spec = BERTH_TRY(exchange.body_as<VolumeSpec>());
  const bool any_full_name = BERTH_TRY(exchange.flag("any_full_name"));
  const engine::KnownVolume volume = BERTH_TRY(engine.volumes->create(exchange.project(), spec, any_full_name));
  return exchange.reply(201, volume_row(volume, volume.data()));
}

Result<> delete_volume(engine::Engine& engine, Exchange& exchange) {
  const bool force = BERTH_TRY(exchange.flag("force"));
  return exchange.acknowledge(engine.volumes->remove(BERTH_TRY(volume_name_of(exchange)), force));
}

Result<> put_volume(engine::Engine& engine, Exchange& exchange) {
  const engine::VolumeName which = BERTH_TRY(volume_name_of(exchange));
  return exchange.acknowledge(engine.volumes->import_tar(which, exchange.parameter("backend"), exchange.upload()));
}

Result<> get_volume(engine::Engine& engine, Exchange& exchange) {
  engine::VolumeExport request{exchange, [&exchange](std::string_view piece) {
                                 return piece.empty() ? Result<>() : exchange.stream("application/x-tar", piece);
                               }};
  if (const auto limit = BERTH_TRY(exchange.count("pause_limit_ms"))) {
    request.pause_limit.emplace(*limit);
    if (*limit == 0 || *request.pause_limit > std::chrono::milliseconds(std::chrono::hours(24)))
      return invalid("the pause limit must be between a millisecond and a day");
  }
  auto sent = engine.volumes->export_tar(BERTH_TRY(volume_name_of(exchange)), request);
  if (!sent && exchange.answered()) (void)exchange.connection.write(http_break_off(sent.error().message));
  return sent ? exchange.stream("application/x-tar", {}) : sent;
}

Json network_row(const engine::KnownNetwork& network) {
  return Json::object({{"project", network.record.project},
                       {"name", network.record.name},
                       {"full_name", network.record.full_name()},
                       {"internal", network.record.internal},
                       {"addressing", to_json(network.record.addressing)},
                       {"in_use", network.in_use},
                       {"labels", to_json(network.record.labels)},
                       {"users", to_json(network.users)}});
}

Result<> show_networks(engine::Engine& engine, Exchange& exchange) {
  const auto networks = BERTH_TRY(engine.networks.list(exchange.caller, exchange.project()));
  Json rows = Json::array();
  for (const engine::KnownNetwork& network : networks) rows.append(network_row(network));
  return exchange.reply(200, rows);
}

Result<> post_network(engine::Engine& engine, Exchange& exchange) {
  const auto spec = BERTH_TRY(exchange.body_as<NetworkSpec>());
  return exchange.reply(201, network_row({BERTH_TRY(engine.networks.create(exchange.project(), spec))}));
}

Result<> delete_network(engine::Engine& engine, Exchange& exchange) {
  return exchange.acknowledge(engine.networks.remove(exchange.project(), exchange.subject));
}

}  // namespace

HttpRoutes volume_routes() {
  return {{"GET", "/api/compute/volumes", Access::admin, show_volumes},
          {"POST", "/api/compute/volumes", Access::admin, post_volume, {"any_full_name"}},
          {"GET", "/api/compute/volumes/*", Access::admin, get_volume, {"node", "any_full_name", "pause_limit_ms"}},
          {"PUT", "/api/compute/volumes/*", Access::admin, put_volume, {"backend", "node", "any_full_name"}},
          {"DELETE", "/api/compute/volumes/*", Access::admin, delete_volume, {"force", "node", "any_full_name"}}};
}

HttpRoutes network_routes() {
  return {{"GET", "/api/networks", Access::read, show_networks},
          {"POST", "/api/networks", Access::admin, post_network},
          {"DELETE", "/api/networks/*", Access::admin, delete_network}};
}

}  // namespace berth::api
