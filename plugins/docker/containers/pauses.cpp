// SPDX-License-Identifier: Apache-2.0
#include "plugins/docker/containers/pauses.hpp"

#include "support/helper_programs.hpp"

namespace berth::docker {

Result<PauseReply> Pauses::begin(const PauseRequest& request, const Json& inspected, const Deadline& deadline) {
  const Error ended = fail(Status::conflict, "instance ", request.id, " is not running");
  if (inspected["State"]["Paused"].boolean()) return PauseReply{true};
  if (!inspected["State"]["Running"].boolean()) return ended;
  const std::string path = "/containers/" + inspected["Id"].string();
  const Strings watchdog{BERTH_TRY(find_helper("berth-docker-watchdog")), to_json(settings_).text(), path};
  const auto frozen = watchdogs_.guard(request, {watchdog}, deadline, [&](const Deadline& soon) -> Result<> {
    BERTH_TRY(engine_.call({"POST", path + "/pause"}, soon));
    return {};
  });
  if (frozen) return PauseReply{};
  // The status of a refusal does not say whether it has just ended.
  const auto now = engine_.call({"GET", path + "/json"}, deadline);
  if (now && !(*now)["State"]["Running"].boolean()) return ended;
  const Error& why = frozen.error();
  return why.status == Status::conflict ? fail(Status::failed, why.message) : why;
}

Result<PauseReply> Pauses::end(const std::string& id, const Json& inspected, const Deadline& deadline) {
  const bool was_paused = inspected["State"]["Paused"].boolean();
  const std::string path = "/containers/" + inspected["Id"].string();
  if (const auto thawed = was_paused ? engine_.call({"POST", path + "/unpause"}, deadline) : Json(); !thawed) {
    // The watchdog may have come first.
    if (BERTH_TRY(engine_.call({"GET", path + "/json"}, deadline))["State"]["Paused"].boolean()) return thawed.error();
  }
  watchdogs_.dismiss(id);
  return PauseReply{was_paused};
}

}  // namespace berth::docker
