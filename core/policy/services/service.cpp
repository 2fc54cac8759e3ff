#include "core/policy/services/service.hpp"

namespace berth::policy {

const Version& Service::version(const std::string& revision) const {
  if (record.current.revision == revision) return record.current;
  if (record.previous && record.previous->revision == revision) return *record.previous;
  for (const auto& [decision, assignment] : assignments) {
    if (assignment->version.revision == revision) return assignment->version;
  }
  return record.current;
}

Result<> check_own(const Service& service) {
  if (!service.placed()) return {};
  return fail(Status::conflict, "service ", service.record.name, " was placed here by a controller; change it there");
}

}  // namespace berth::policy
