// SPDX-License-Identifier: Apache-2.0
#include "core/api/docker/containers/facts.hpp"
#include "core/api/docker/images/images.hpp"
#include "core/api/docker/routes.hpp"
#include "core/api/docker/times.hpp"
#include "core/model/syntax/units.hpp"
#include "core/policy/services/containers.hpp"

namespace berth::api::docker {
namespace {

using engine::ContainerState;

/// PORT[-LAST][/PROTOCOL]
bool covers_port(const std::string& filter, int port, std::string_view protocol) {
  const auto [numbers, wanted] = cut(filter, '/');
  const auto range = parse_number_range(numbers);
  return range && port >= range->first && port <= range->second && wanted.value_or("tcp") == protocol;
}

class ContainerFilter {
 public:
  ContainerFilter(Filters filters, Inventory& inventory) : filters_(std::move(filters)), inventory_(inventory) {}

  Result<> prepare() {
    engine::Engine& engine = inventory_.request.engine;
    for (const auto& [name, allowed] : StringMap{{"status", "created running paused restarting removing exited dead"},
                                                 {"health", "starting healthy unhealthy none"}}) {
      for (const std::string& value : filters_.values(name))
        if (!contains(words(allowed), value))
          return invalid("invalid filter '", name, '=', printable(value), '\'', suggestion(value, words(allowed)));
    }
    for (const std::string& text : filters_.values("before"))
      before_ms_ = BERTH_TRY(engine.containers->find(text)).created_ms;
    for (const std::string& text : filters_.values("since"))
      since_ms_ = BERTH_TRY(engine.containers->find(text)).created_ms;
    for (const std::string& name : filters_.values("ancestor"))
      if (const auto image = find_image(engine, name)) ancestors_.push_back(image->second);
    is_task_ = BERTH_TRY(filters_.flag("is-task")).value_or(false);
    return {};
  }

  [[nodiscard]] bool asks_for_any_state() const {
    return filters_.has("status") || filters_.has("before") || filters_.has("since");
  }

  [[nodiscard]] bool passes(const engine::Container& container) const {
    const auto is_its_code = [&container](const std::string& code) {
      return container.state == ContainerState::exited && container.run.exit &&
             cat(policy::exit_code_of(*container.run.exit)) == code;
    };
    const auto is_its_id = [&container](const std::string& start) {
      return policy::long_id(container.id).starts_with(start);
    };
    const Health health = container.state == ContainerState::running || !container.run.healthcheck
                              ? container.run.health
                              : Health::unhealthy;
    return !is_task_ && container.created_ms < before_ms_ && container.created_ms > since_ms_ &&
           filters_.passes_exactly("status", name_of(container.state)) &&
           filters_.passes_exactly("health", name_of(health)) && filters_.passes("exited", is_its_code) &&
           filters_.passes("id", is_its_id) &&
           (filters_.passes_pattern("name", container.name) || filters_.passes_pattern("name", '/' + container.name)) &&
           (!filters_.has("label") || filters_.passes_labels(inventory_.labels_of(container))) &&
           passes_ancestor(container) && passes_parts(container);
  }

 private:
  [[nodiscard]] bool passes_ancestor(const engine::Container& container) const {
    if (!filters_.has("ancestor")) return true;
    const auto own = inventory_.request.engine.image_store.find(container.version.image);
    return own && std::ranges::any_of(ancestors_, [&own = *own->second](const images::ImageHandle& other) {
             const size_t depth = other->layers.size();
             return other->manifest.digest == own.manifest.digest ||
                    (depth > 0 && depth < own.layers.size() &&
                     own.layers[depth - 1].chain_id == other->layers.back().chain_id);
           });
  }

  [[nodiscard]] bool passes_parts(const engine::Container& container) const {
    const auto is_on = [&](const std::string& text) {
      return std::ranges::any_of(inventory_.networks_of(container), [&text](const auto& it) {
        return name_of_network(it.first) == text || policy::long_id(it.first).starts_with(text);
      });
    };
    const auto mounts = [&](const std::string& text) {
      for (const Json& mount : mounts_of(container, inventory_))
        if (!text.empty() &&
            contains(Strings{mount["Name"].string(), mount["Source"].string(), mount["Destination"].string()}, text))
          return true;
      return false;
    };
    const auto publishes = [&](const std::string& text) {
      return std::ranges::any_of(one_by_one(container.published),
                                 [&text](auto& it) { return covers_port(text, it.published, name_of(it.protocol)); });
    };
    const auto exposes = [&](const std::string& text) {
      return std::ranges::any_of(inventory_.exposed_ports_of(container), [&text](const std::string& port) {
        const auto [number, protocol] = cut(port, '/');
        return covers_port(text, parse_integer<int>(number).value_or(0), protocol.value_or("tcp"));
      });
    };
    return filters_.passes("network", is_on) && filters_.passes("volume", mounts) &&
           filters_.passes("publish", publishes) && filters_.passes("expose", exposes);
  }

  Filters filters_;
  Inventory& inventory_;
  int64_t before_ms_ = INT64_MAX;
  int64_t since_ms_ = -1;
  std::vector<images::ImageHandle> ancestors_;
  bool is_task_ = false;
};

Result<> list_containers(const Request& request) {
  Inventory inventory(request);
  ContainerFilter filter(
      BERTH_TRY(request.filters(words(
          "ancestor before expose exited health id isolation is-task label name network publish since status volume"))),
      inventory);
  BERTH_TRY(filter.prepare());
  const int64_t limit = BERTH_TRY(request.number("limit")).value_or(0);
  const bool all = request.flag("all") || limit > 0 || filter.asks_for_any_state();
  std::vector<engine::Container> containers = request.engine.containers->list();
  std::vector<const engine::Container*> newest_first;
  for (const engine::Container& container : containers) newest_first.push_back(&container);
  std::ranges::stable_sort(newest_first, std::greater(), &engine::Container::created_ms);
  Json rows = Json::array();
  for (const engine::Container* container : newest_first) {
    if (limit > 0 && std::cmp_equal(rows.size(), limit)) break;
    if ((!all && !container->is_running() && container->state != ContainerState::restarting) ||
        !filter.passes(*container))
      continue;
    Json& row = rows.append(summary_of(*container, inventory));
    if (request.flag("size")) add_sizes(row, *container, request.engine);
  }
  return request.reply(rows);
}

// A service's containers are not for pruning: a stopped one keeps its files, as its project's file asks.
Result<> prune_containers(const Request& request) {
  const Filters filters = BERTH_TRY(request.filters({"label", "label!", "until"}));
  const int64_t until_ms = BERTH_TRY(filters.time_ns("until")).value_or(INT64_MAX) / ns_per_ms;
  Json deleted = Json::array();
  int64_t bytes = 0;
  for (const engine::Container& container : request.engine.containers->list()) {
    if (!container.standalone || container.standalone->active || container.created_ms >= until_ms ||
        !filters.passes_labels(container.policy.labels))
      continue;
    const int64_t its_bytes = changed_bytes_of(container, request.engine).value_or(0);
    const auto removed = request.engine.containers->remove(request.http, container.id, false, false);
    // It may have been started or removed meanwhile.
    if (!removed && contains(std::array{Status::conflict, Status::not_found}, removed.error().status)) continue;
    BERTH_TRY(removed);
    deleted.append(policy::long_id(container.id));
    bytes += its_bytes;
  }
  request.engine.events.resources.emit({"container", "prune", {}, {{"reclaimed", cat(bytes)}}});
  return request.reply(Json::object({{"ContainersDeleted", deleted}, {"SpaceReclaimed", bytes}}));
}

}  // namespace

Routes container_list_routes() {
  return {{"GET", "/containers/json", list_containers, Reach::viewer}, {"POST", "/containers/prune", prune_containers}};
}

}  // namespace berth::api::docker
