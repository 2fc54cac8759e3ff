// SPDX-License-Identifier: Apache-2.0
#include "core/node/engine/containers/creation.hpp"

#include "core/model/syntax/names.hpp"
#include "core/node/trial.hpp"
#include "core/node/volumes.hpp"
#include "core/policy/resources/standalone_resolution.hpp"
#include "core/policy/services/containers.hpp"
#include "core/store/disk.hpp"

namespace berth::node {
namespace {

/// One that is on no network with a way out keeps its ports, for when it joins one.
ServiceSpec checked_form_of(ServiceSpec spec) {
  if (!spec.networks.empty() && std::ranges::all_of(spec.networks, [](const auto& it) { return it.second.internal; }))
    spec.ports.clear();
  return spec;
}

class Creation {
 public:
  Creation(Node& node, engine::NewContainer asked) : node_(node), asked_(std::move(asked)) {}

  Result<std::string> run() {
    BERTH_TRY(store::check_disk(node_.config().data_dir));
    BERTH_TRY(complete(asked_.spec));
    const auto is_on_record = [this](const auto& entry) {
      return entry.second.labels.contains(policy::anonymous_volume_label) ||
             std::ranges::any_of(node_.catalog().volumes,
                                 [&](auto& it) { return it.second.full_name() == entry.first; });
    };
    if (!asked_.volumes.empty() && !node_.ask([&] { return std::ranges::all_of(asked_.volumes, is_on_record); }))
      held_ = keys_of(BERTH_TRY(list_volumes_to_apply(node_, project_)));
    const ServiceSpec spec = BERTH_TRY(node_.ask([this]() -> Result<ServiceSpec> {
      policy::Catalog catalog = node_.catalog();
      return resolve(catalog);
    }));
    LaunchRequest request = trial_request(project_, id_, spec);
    request.pinned_digest = asked_.image.digest;
    request.image = node_.images().find(asked_.image);
    const Trial trial = BERTH_TRY(try_service(node_, spec, request));
    BERTH_TRY(node_.ask([&] { return commit(spec, trial.version); }));
    return id_;
  }

 private:
  Result<> complete(ServiceSpec& spec) {
    Standalone& own = asked_.standalone;
    own.created_ms = now_ms();
    own.named = !spec.container_name.empty();
    if (!own.named) spec.container_name = "berth_" + id_.substr(0, 12);
    BERTH_TRY(node_.ask([&] { return check_name_is_free(node_, spec.container_name); }));
    spec.defaults = Defaults::trusted;
    spec.guarded_ports = true;
    for (const auto& [network, membership] : asked_.networks)
      BERTH_TRY(policy::join_network(spec, spec, network, membership));
    for (auto& [name, volume] : asked_.volumes) volume.created_ms = own.created_ms;
    for (const ServicePort& port : spec.ports) BERTH_TRY(validate(port));
    return validate(id_, checked_form_of(spec));
  }

  Result<ServiceSpec> resolve(policy::Catalog& catalog) const {
    ServiceSpec spec = asked_.spec;
    BERTH_TRY(policy::resolve_standalone_volumes(spec, asked_.volumes, catalog, held_));
    return spec;
  }

  Result<> commit(const ServiceSpec& tried, const Version& version) {
    BERTH_TRY(check_name_is_free(node_, tried.container_name));
    ServiceRecord record{.project = project_, .name = id_, .policy = tried, .current = version, .stopped = {1}};
    record.standalone = asked_.standalone;
    // As on Docker, it is the start of the long id.
    const Strings& features = node_.registry().status_of(*node_.registry().find(version.backend)).features;
    ReplicaSpec& spec = record.current.spec;
    if (spec.hostname.empty() && !spec.network_host && !spec.uts_host && spec.network_service.empty() &&
        contains(features, "hostname"))
      spec.hostname = id_.substr(0, 12);
    if (asked_.volumes.empty()) return node_.services().standalones().create(record, {});

    policy::Catalog catalog = node_.catalog();
    if (to_json(BERTH_TRY(resolve(catalog))).text() != to_json(tried).text())
      return fail(Status::conflict, "one of the container's volumes was changed meanwhile; try again");
    for (const auto& [key, volume] : catalog.volumes) {
      if (!node_.catalog().volumes.contains(key) && volume.labels.contains(policy::anonymous_volume_label))
        record.standalone->anonymous_volumes.push_back(key);
    }
    return node_.change_catalog(std::move(catalog), [&](store::Changes changes) {
      return node_.services().standalones().create(record, std::move(changes));
    });
  }

  Node& node_;
  engine::NewContainer asked_;
  const std::string project_{standalone_project};
  const std::string id_ = new_id();
  Strings held_;
};

}  // namespace

Result<std::string> create_container(Node& node, engine::NewContainer asked) {
  return Creation(node, std::move(asked)).run();
}

Result<> validate_standalone(const ServiceRecord& record) {
  return validate(record.name, checked_form_of({record.current.spec, record.policy}));
}

Result<> check_name_is_free(Node& node, const std::string& name) {
  if (!is_plain_name(name) || name.starts_with('_'))
    return invalid("Invalid container name (", printable(name),
                   "): use letters, digits, '.', '_' and '-', and begin with a letter or a digit");
  const auto other = locate_by_text(node, '/' + name);
  if (!other) return {};
  // Testcontainers and scripts look for the words "is already in use".
  return fail(Status::conflict, "Conflict. The container name \"/", name, "\" is already in use by container \"",
              policy::long_id(other->id()), "\". Remove or rename that container first.");
}

}  // namespace berth::node
