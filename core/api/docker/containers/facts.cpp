// SPDX-License-Identifier: Apache-2.0
#include "core/api/docker/containers/facts.hpp"

#include "core/api/docker/images/images.hpp"
#include "core/model/syntax/units.hpp"

namespace berth::api::docker {

const Inventory::ImageFacts& Inventory::image_of(const engine::Container& container) {
  const auto [entry, is_new] = images_.try_emplace(container.version.image.digest);
  if (!is_new) return entry->second;
  if (const auto image = request.engine.image_store.find(container.version.image))
    entry->second = {image->second->config, image_config(request.engine, *image->second).value_or({})};
  return entry->second;
}

StringMap Inventory::labels_of(const engine::Container& container) {
  StringMap labels = container.policy.labels;
  if (container.standalone) return labels;
  for (const Json& label : image_of(container).document["Labels"]) labels.emplace(label.key(), label.string());
  return labels;
}

std::set<std::string> Inventory::exposed_ports_of(const engine::Container& container) {
  std::set<std::string> ports;
  for (const std::string& text : container.policy.expose) {
    const auto [numbers, protocol] = cut(text, '/');
    const NumberRange range = parse_number_range(numbers).value_or(NumberRange{1, 0});
    for (int port = range.first; port <= range.second; ++port) ports.insert(cat(port, '/', protocol.value_or("tcp")));
  }
  if (container.standalone) return ports;
  for (const ServicePort& port : one_by_one(container.policy.ports))
    ports.insert(cat(port.target, '/', name_of(port.protocol)));
  for (const Json& port : image_of(container).document["ExposedPorts"]) ports.insert(port.key());
  return ports;
}

std::vector<std::pair<NetworkRecord, Membership>> Inventory::networks_of(const engine::Container& container) {
  const ReplicaSpec& spec = container.version.spec;
  std::vector<std::pair<NetworkRecord, Membership>> found;
  const auto add = [&](const std::string& key, const Membership& membership) {
    const auto [project, name] = cut(key, '/');
    const auto known = catalog().networks.find(key);
    if (known != catalog().networks.end()) return (void)found.emplace_back(known->second, membership);
    if (project != standalone_project)
      found.emplace_back(
          NetworkRecord{{.project = std::string(project), .name = std::string(*name), .ownerless = project.empty()}},
          membership);
  };
  if (spec.network_host || spec.network_none) add(spec.network_host ? "/host" : "/none", {});
  for (const auto& [key, membership] : berth::networks_of(container.project, spec)) add(key, membership);
  return found;
}

const policy::Catalog& Inventory::catalog() {
  if (catalog_) return *catalog_;
  catalog_.emplace();
  (void)request.engine.system->with_catalog({}, [this](const policy::Catalog& catalog, const auto& /*services*/) {
    catalog_ = catalog;
    return Result<>();
  });
  return *catalog_;
}

const VolumeRecord& Inventory::volume(const std::string& key) {
  catalog();
  const auto [project, name] = cut(key, '/');
  return catalog_->volumes.try_emplace(key, VolumeRecord{{std::string(project), std::string(name.value_or(""))}})
      .first->second;
}

const engine::ContainerDefaults& Inventory::defaults() {
  if (!defaults_) defaults_ = request.engine.containers->defaults();
  return *defaults_;
}

Json settings_of(const std::optional<Standalone>& standalone) {
  return standalone ? Json::parse(standalone->settings.text).value_or({}) : Json();
}

std::optional<int64_t> changed_bytes_of(const engine::Container& container, engine::Engine& engine) {
  const auto changes = engine.container_files->changes(container.id);
  if (!changes) return std::nullopt;
  int64_t bytes = 0;
  for (const RootChange& change : *changes) bytes += change.bytes;
  return bytes;
}

void add_sizes(Json& shown, const engine::Container& container, engine::Engine& engine) {
  const auto changed = changed_bytes_of(container, engine);
  const auto image = engine.image_store.find(container.version.image);
  shown.put("SizeRw", changed.value_or(-1));
  shown.put("SizeRootFs", changed.value_or(0) + (image ? image->first.bytes : 0));
}

}  // namespace berth::api::docker
