#include "core/api/resource_routes.hpp"

#include "core/model/identity.hpp"
#include "core/node/catalog_edits.hpp"
#include "core/node/resolution.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

/// A volume's record, and each copy of its data: none before its first use, and in a cluster at most one on a node.
struct KnownVolume {
  VolumeRecord record;
  Strings users;
  std::vector<VolumeStatus> copies;

  [[nodiscard]] bool in_use() const { return !users.empty() || std::ranges::any_of(copies, &VolumeStatus::in_use); }
};
using VolumeIndex = std::map<std::string, KnownVolume>;

struct DownRequest {
  std::optional<Strings> volumes;
  void fields(auto& field) { field.optional("volumes", volumes); }
};

/// An empty project or node means all.
Result<VolumeIndex> known_volumes(Daemon& daemon, const std::string& project, const std::string& node = {},
                                  bool sizes = false) {
  const auto held = BERTH_TRY(daemon.held_volumes(project, node, sizes));
  VolumeIndex volumes;
  BERTH_TRY(daemon.with_catalog({}, [&](const Catalog& catalog, const ServiceRecords& services) {
    for (const auto& [key, record] : catalog.all_volumes(keys_of(held))) {
      if (project.empty() || record.project == project) volumes[key] = {record, users_of(record, services)};
    }
    return Result<>();
  }));
  for (const VolumeStatus& copy : held) volumes[volume_key(copy)].copies.push_back(copy);
  return volumes;
}

/// The one that the path names, with no more than one copy.
Result<KnownVolume> named_volume(Daemon& daemon, const Exchange& exchange) {
  const std::string project = exchange.parameter("project");
  const VolumeIndex volumes = BERTH_TRY(known_volumes(daemon, project, exchange.parameter("node")));
  Records<VolumeRecord> records;
  for (const auto& [key, volume] : volumes) records[key] = volume.record;
  const KnownVolume& volume = volumes.at(BERTH_TRY(pick_volume(records, project, exchange.subject)).key());
  const auto elsewhere = [&volume](const VolumeStatus& it) { return it.node != volume.copies.front().node; };
  if (std::ranges::any_of(volume.copies, elsewhere))
    return invalid("several nodes have a volume ", exchange.subject, "; pick one with --node");
  return volume;
}

Json volume_row(const KnownVolume& volume, VolumeStatus copy) {
  copy.in_use = copy.in_use || !volume.users.empty();
  Json row = to_json(copy);
  row.put("full_name", volume.record.full_name());
  row.put("labels", to_json(volume.record.labels));
  row.put("device", volume.record.device);
  row.put("users", to_json(volume.users));
  return row;
}

VolumeStatus without_data(const VolumeRecord& record) { return {{{record.project, record.name}}}; }

Result<> check_no_device(const VolumeRecord& record) {
  if (record.device.empty()) return {};
  return invalid("volume ", record.full_name(), " is the folder ", quote(record.device), "; copy its files there");
}

Result<> list_volume_rows(Daemon& daemon, Exchange& exchange) {
  const VolumeIndex volumes = BERTH_TRY(known_volumes(daemon, exchange.parameter("project"), {}, true));
  Json rows = Json::array();
  for (const auto& [key, volume] : volumes) {
    for (const VolumeStatus& copy : volume.copies) rows.append(volume_row(volume, copy));
    if (volume.copies.empty()) rows.append(volume_row(volume, without_data(volume.record)));
  }
  return exchange.reply(200, rows);
}

Result<> post_volume(Daemon& daemon, Exchange& exchange) {
  auto spec = BERTH_TRY(exchange.body_as<VolumeSpec>());
  if (spec.name.empty()) spec.name = new_id() + new_id();
  const std::string project = exchange.parameter("project");
  const Strings held = BERTH_TRY(daemon.held_volume_keys());
  KnownVolume volume;
  BERTH_TRY(daemon.with_catalog({"volume.create", {}, project, spec.name},
                                [&](Catalog& catalog, const ServiceRecords& services) -> Result<> {
                                  volume.record = BERTH_TRY(create_volume(catalog, held, project, spec));
                                  volume.users = users_of(volume.record, services);
                                  return {};
                                }));
  return exchange.reply(201, volume_row(volume, without_data(volume.record)));
}

Result<> forget_volume(Daemon& daemon, const KnownVolume& volume) {
  // The removal of a copy is audited already.
  const AuditEvent event{volume.copies.empty() ? "volume.remove" : "", {}, volume.record.project, volume.record.name};
  return daemon.with_catalog(event, [&volume](Catalog& catalog, const ServiceRecords& /*services*/) {
    catalog.volumes.erase(volume.record.key());
    return Result<>();
  });
}

Result<> delete_volume(Daemon& daemon, Exchange& exchange) {
  const bool force = BERTH_TRY(exchange.flag("force"));
  const KnownVolume volume = BERTH_TRY(named_volume(daemon, exchange));
  if (volume.in_use() && !force) {
    return fail(Status::conflict, "volume ", exchange.subject, " is in use", volume.users.empty() ? "" : " by ",
                join(volume.users), "; remove its service first, or force it");
  }
  if (!volume.copies.empty()) BERTH_TRY(daemon.remove_volume(volume.copies.front(), force));
  bool remains = volume.copies.size() > 1;
  if (!exchange.parameter("node").empty())
    remains = contains(keys_of(BERTH_TRY(daemon.held_volumes(volume.record.project, {}, false))), volume.record.key());
  if (remains && volume.copies.empty())
    return fail(Status::not_found, "volume ", exchange.subject, " is on another node; see `berth volume ls`");
  if (!remains) BERTH_TRY(forget_volume(daemon, volume));
  return exchange.reply_empty();
}

Result<> put_volume(Daemon& daemon, Exchange& exchange) {
  auto volume = named_volume(daemon, exchange);
  const bool is_new = !volume && volume.error().status == Status::not_found;
  if (is_new) volume = KnownVolume{{{exchange.project_or_default(), exchange.subject}}};
  if (!volume) return volume.error();
  BERTH_TRY(check_no_device(volume->record));
  BERTH_TRY(daemon.import_volume(exchange, volume->copies.empty() ? without_data(volume->record) : volume->copies[0]));
  if (!is_new || !exchange.parameter("project").empty()) return exchange.reply_empty();
  Strings held = BERTH_TRY(daemon.held_volume_keys());
  held.push_back(volume->record.key());
  BERTH_TRY(daemon.with_catalog({}, [&](Catalog& catalog, const ServiceRecords& /*services*/) {
    share_name(catalog, held, volume->record.key());
    return Result<>();
  }));
  return exchange.reply_empty();
}

Result<> get_volume(Daemon& daemon, Exchange& exchange) {
  const KnownVolume volume = BERTH_TRY(named_volume(daemon, exchange));
  BERTH_TRY(check_no_device(volume.record));
  if (volume.copies.empty())
    return fail(Status::not_found, "no backend here holds data of volume ", exchange.subject,
                "; see `berth volume ls`");
  return daemon.serve_volume_export(exchange, volume.copies.front());
}

Json network_row(const NetworkRecord& network, Strings users, const Caller& caller) {
  const bool in_use = !users.empty();
  if (caller.scope == Scope::project)
    std::erase_if(users, [&caller](const std::string& it) { return cut(it, '/').first != caller.project; });
  Json row = Json::object({{"project", network.project},
                           {"name", network.name},
                           {"full_name", network.full_name()},
                           {"internal", network.internal},
                           {"in_use", in_use}});
  row.put("labels", to_json(network.labels));
  row.put("users", to_json(users));
  return row;
}

Result<> list_networks(Daemon& daemon, Exchange& exchange) {
  const std::string project = exchange.parameter("project");
  Json rows = Json::array();
  BERTH_TRY(daemon.with_catalog({}, [&](const Catalog& catalog, const ServiceRecords& services) {
    for (const auto& [key, network] : catalog.all_networks()) {
      if (project.empty() || network.project == project)
        rows.append(network_row(network, users_of(network, services), exchange.caller));
    }
    return Result<>();
  }));
  return exchange.reply(200, rows);
}

Result<> post_network(Daemon& daemon, Exchange& exchange) {
  const auto spec = BERTH_TRY(exchange.body_as<NetworkSpec>());
  const std::string project = exchange.parameter("project");
  NetworkRecord network;
  BERTH_TRY(daemon.with_catalog({"network.create", {}, project, spec.name},
                                [&](Catalog& catalog, const ServiceRecords& /*services*/) -> Result<> {
                                  network = BERTH_TRY(create_network(catalog, project, spec));
                                  return {};
                                }));
  return exchange.reply(201, network_row(network, {}, exchange.caller));
}

Result<> delete_network(Daemon& daemon, Exchange& exchange) {
  const std::string project = exchange.parameter("project");
  BERTH_TRY(daemon.with_catalog({"network.remove", {}, project, exchange.subject},
                                [&](Catalog& catalog, const ServiceRecords& services) {
                                  return remove_network(catalog, services, project, exchange.subject);
                                }));
  return exchange.reply_empty();
}

/// The keys of the volumes that `down -v` is for. It must be asked while the project still has its replicas.
Result<Strings> volumes_of_project(Daemon& daemon, Exchange& exchange) {
  const auto request = BERTH_TRY(exchange.body_as<DownRequest>());
  const VolumeIndex volumes = BERTH_TRY(known_volumes(daemon, exchange.subject));
  Strings keys;
  for (const auto& [key, volume] : volumes) {
    if (exchange.caller.scope == Scope::project && !volume.record.device.empty()) continue;
    const bool anonymous = contains(volume.record.name, '@');
    if (anonymous ? volume.in_use() : goes_with_project(volume.record, exchange.subject, request.volumes))
      keys.push_back(key);
  }
  return keys;
}

Result<> remove_volumes_of_project(Daemon& daemon, Exchange& exchange, const Strings& keys) {
  const VolumeIndex volumes = BERTH_TRY(known_volumes(daemon, exchange.subject));
  Strings removed;
  Strings in_use;
  for (const auto& [key, volume] : volumes) {
    if (!contains(keys, key)) continue;
    (volume.in_use() ? in_use : removed).push_back(volume.record.full_name());
    if (volume.in_use()) continue;
    for (const VolumeStatus& copy : volume.copies)
      BERTH_TRY(daemon.remove_volume(copy, false).within("cannot remove volume ", volume.record.full_name()));
    BERTH_TRY(forget_volume(daemon, volume));
  }
  return exchange.reply(200, to_json(std::map<std::string, Strings>{{"removed", removed}, {"in_use", in_use}}));
}

}  // namespace

Result<> resolve_job(Daemon& daemon, JobSpec& spec, const std::string& project, const Caller& caller) {
  if (spec.volumes.empty()) return {};
  // Backends are not asked when the project has a record of each volume.
  std::optional<Strings> held;
  bool resolved = false;
  const auto resolve = [&](Catalog& catalog, const ServiceRecords& services) -> Result<> {
    if (!held && needs_held_volumes(spec, project, catalog)) return {};
    resolved = true;
    catalog = BERTH_TRY(
        resolve_volumes(spec, project, caller.scope == Scope::project, {catalog, services, held.value_or(Strings{})}));
    return {};
  };
  BERTH_TRY(daemon.with_catalog({}, resolve));
  if (resolved) return {};
  held = BERTH_TRY(daemon.held_volume_keys());
  return daemon.with_catalog({}, resolve);
}

Result<> take_down(Daemon& daemon, Exchange& exchange, const std::function<Result<>()>& remove_services) {
  if (exchange.subject.empty()) return invalid("name a project");
  const bool with_volumes = BERTH_TRY(exchange.flag("volumes"));
  const Strings volumes = with_volumes ? BERTH_TRY(volumes_of_project(daemon, exchange)) : Strings{};
  BERTH_TRY(remove_services());
  BERTH_TRY(daemon.with_catalog({}, [&exchange](Catalog& catalog, const ServiceRecords& services) {
    remove_unused_networks(catalog, services, exchange.subject);
    return Result<>();
  }));
  return with_volumes ? remove_volumes_of_project(daemon, exchange, volumes) : exchange.reply_empty();
}

HttpRoutes volume_routes(Daemon& daemon) {
  return {{"GET", "/api/compute/volumes", Access::admin, {}, on(daemon, list_volume_rows)},
          {"POST", "/api/compute/volumes", Access::admin, {}, on(daemon, post_volume)},
          {"GET", "/api/compute/volumes/*", Access::admin, {"node"}, on(daemon, get_volume)},
          {"PUT", "/api/compute/volumes/*", Access::admin, {"backend", "node"}, on(daemon, put_volume)},
          {"DELETE", "/api/compute/volumes/*", Access::admin, {"force", "node"}, on(daemon, delete_volume)}};
}

HttpRoutes network_routes(Daemon& daemon) {
  return {{"GET", "/api/networks", Access::read, {}, on(daemon, list_networks)},
          {"POST", "/api/networks", Access::admin, {}, on(daemon, post_network)},
          {"DELETE", "/api/networks/*", Access::admin, {}, on(daemon, delete_network)}};
}

}  // namespace berth
