#include "core/cluster/cluster_catalog.hpp"

#include <set>

namespace berth {

Inventory inventory_of(const ClusterState& state) {
  Inventory inventory{state.catalog};
  for (const auto& [key, record] : state.services.all()) inventory.services.push_back(&record);
  std::set<std::string> held;
  for (const auto& [id, target] : state.targets.all()) {
    if (target.facts) held.insert(target.facts->volumes.begin(), target.facts->volumes.end());
  }
  for (const auto& [decision, placement] : state.placements.all()) {
    if (!placement.ended()) held.insert(placement.volumes.begin(), placement.volumes.end());
  }
  inventory.held.assign(held.begin(), held.end());
  return inventory;
}

void store_catalog(ClusterState& state, Catalog next) {
  Changes changes = state.catalog.changes_to(next);
  if (changes.empty()) return;
  for (Change& change : changes) state.also_store(std::move(change));
  state.must_last();
  state.then([&state, next = std::move(next)] { state.catalog = next; });
}

}  // namespace berth
