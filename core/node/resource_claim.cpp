#include "core/node/resource_claim.hpp"

#include "core/node/volumes.hpp"

namespace berth {

ServiceRecords service_records(Node& node) {
  ServiceRecords records;
  for (const auto& [key, service] : node.services().all()) records.push_back(&service.record);
  return records;
}

Result<Resolution> ResourceClaim::resolve_now() {
  return resolve_resources(asked_, {node_.catalog(), service_records(node_), held_});
}

Result<> ResourceClaim::resolve() {
  if (needs_held_volumes(asked_)) held_ = keys_of(BERTH_TRY(list_volumes(node_, {}, false)));
  resolution_ = BERTH_TRY(node_.ask([this] { return resolve_now(); }));
  return {};
}

Result<> ResourceClaim::commit(const std::function<Result<>(Changes)>& store) {
  Resolution latest = BERTH_TRY(resolve_now());
  overtaken_ = to_json(latest.deployment.spec).text() != to_json(deployment().spec).text();
  if (overtaken_) return fail(Status::conflict, "its networks or volumes were changed meanwhile; apply it again");
  BERTH_TRY(store(node_.catalog().changes_to(latest.catalog)));
  node_.catalog() = std::move(latest.catalog);
  return {};
}

}  // namespace berth
