// SPDX-License-Identifier: Apache-2.0
#include "plugins/docker/networks.hpp"

#include "plugins/docker/containers/container_config.hpp"

namespace berth::docker {

Result<Networks::Hold> Networks::ensure(const std::vector<OwnNetwork>& networks, const Deadline& deadline) {
  if (networks.empty()) return Hold();
  Hold hold = BERTH_TRY(lock_within<Hold>(use_, deadline));
  // Asked twice at once, the engine makes two of one name.
  const auto lock = BERTH_TRY(lock_within(making_, deadline));
  for (const OwnNetwork& network : networks) {
    const std::string name = owner_.name_in(network.project, network.name);
    const auto found = engine_.call({"GET", "/networks/" + percent_encode(name)}, deadline);
    BERTH_TRY(forgiving(Status::not_found, found));
    if (found && (!owner_.owns((*found)["Labels"]) || (*found)["Internal"].boolean() != network.internal)) {
      return fail(Status::conflict, "the engine's network ", name, " is not as network ", network.name,
                  " is written; take its services down first");
    }
    const Json config = Json::object(
        {{"Name", name}, {"CheckDuplicate", true}, {"Internal", network.internal}, {"Labels", owner_.labels()}});
    if (!found)
      BERTH_TRY(engine_.call({"POST", "/networks/create", {}, config}, deadline).within("network ", network.name));
  }
  return hold;
}

Result<> Networks::join(const std::string& container, const std::vector<OwnNetwork>& networks, bool again,
                        const Deadline& deadline) {
  for (size_t i = again ? 0 : 1; i < networks.size(); ++i) {
    const std::string path = cat("/networks/", owner_.name_in(networks[i].project, networks[i].name));
    const Json leave = Json::object({{"Container", container}, {"Force", true}});
    // It fails where the container is no member.
    if (again) (void)engine_.call({"POST", path + "/disconnect", {}, leave}, deadline);
    const Json enter = Json::object({{"Container", container}, {"EndpointConfig", endpoint_config(networks[i])}});
    BERTH_TRY(engine_.call({"POST", path + "/connect", {}, enter}, deadline));
  }
  return {};
}

Result<> Networks::tidy(const Deadline& deadline) {
  const std::unique_lock lock(use_, std::try_to_lock);
  if (!lock) return {};
  const Json networks = BERTH_TRY(
      engine_.call({"GET", "/networks", {{"filters", filters({{"label", {owner_.label_filter()}}})}}}, deadline));
  for (const Json& network : networks) {
    // It refuses one that has members.
    if (owner_.owns(network["Labels"])) (void)engine_.call({"DELETE", "/networks/" + network["Id"].string()}, deadline);
  }
  return {};
}

}  // namespace berth::docker
