// SPDX-License-Identifier: Apache-2.0
// Nodes, instances and the audit chain.
#include "hosts/berth/commands.hpp"

namespace berth {
namespace {

std::string node_path(const std::string& name, std::string_view rest = {}) {
  return cat("/api/nodes/", percent_encode(name), rest);
}

std::string state_of(const Json& node) {
  return cat(node["alive"].boolean()  ? "alive"
             : node["lost"].boolean() ? "lost"
                                      : "unreachable",
             node["draining"].boolean() ? ",drained" : "");
}

std::string remarks_on(const Json& node) {
  if (const Json& strays = node["strays"]; !strays.is_null() && node["alive"].boolean()) {
    return cat("the node has no record of ", strays["instances"].size(), " instances and the files of ",
               strays["roots"].size(), " containers; see `berth nodes sweep`");
  }
  const size_t unknown = node["unrecognised"].size();
  return unknown == 0 || !node["alive"].boolean()
             ? node["reason"].string()
             : cat("the node runs ", unknown, " instances that are not on record here; see `berth nodes sweep`");
}

}  // namespace

Exit list_nodes(const Client& client, bool json, bool refresh) {
  return show_rows(BERTH_TRY(refresh ? client.call("POST", "/api/nodes/refresh") : client.call("GET", "/api/nodes")),
                   json,
                   {column("ID", "id"), column("HOSTNAME", "hostname"), column("ADDRESS", "address"),
                    column("TIER", "tier"), Column{"STATE", state_of}, joined("BACKENDS", "backends", ","),
                    column("SUBNET", "subnet"), column("PLACED", "placements"), Column{"REASON", remarks_on}});
}

Exit add_node(const Client& client, const std::string& address, const std::string& key, const std::string& tier) {
  const Json node = BERTH_TRY(
      client.call("POST", "/api/nodes", {}, Json::object({{"address", address}, {"key", key}, {"tier", tier}})));
  if (key.empty())
    complain(cat("the node's key is ", node["key"].string(), "; compare that with `berthd --identity` there"));
  return print(node["id"].string() + '\n');
}

Exit change_nodes(const Client& client, const Strings& names, const Json& change) {
  return call_each(client, "PATCH", node_path(""), names, "", {}, change);
}

Exit remove_nodes(const Client& client, const Strings& names, bool force) {
  return call_each(client, "DELETE", node_path(""), names, "", {{"force", force ? "true" : "false"}});
}

Exit sweep_node(const Client& client, const std::string& name) {
  const Json swept = BERTH_TRY(client.call("POST", node_path(name, "/sweep")));
  const int64_t unloading = swept["unloading"].integer();
  const int64_t removed = swept["removed"].integer();
  return print(cat(unloading > 0 || removed == 0 ? cat("unloading ", unloading, " instances\n") : "",
                   removed > 0 ? cat("removed ", removed, " strays\n") : ""));
}

Exit administer_node(const Client& client, const std::string& name, const std::string& action) {
  return print(
      BERTH_TRY(client.call("POST", node_path(name, "/admin"), {}, Json::object({{"action", action}}))).indented());
}

Exit show_instance(const Client& client, const std::string& id, bool json) {
  Json rows = Json::array();
  const Json& status = rows.append(BERTH_TRY(client.call("GET", "/api/instances/" + percent_encode(id))));
  if (json) return print(status.indented());
  return show_rows(
      rows, false,
      {column("INSTANCE", "instance"), column("NAME", "name"), column("REPLICA", "replica"), column("STATE", "state"),
       column("RESTARTS", "restarts"), column("RESCHEDULES", "reschedules"), yes_or_no("HAS ERROR", "has_error")});
}

Exit command_instances(const Client& client, const Strings& ids, const std::string& action) {
  return call_each(client, "POST", "/api/instances/", ids, '/' + action);
}

Exit list_audit(const Client& client, bool json, int64_t tail) {
  constexpr int64_t page_size = 1000;
  const Json newest = BERTH_TRY(client.call("GET", "/api/audit", {{"limit", "1"}}));
  const int64_t last = newest.at(0)["index"].integer();
  Json entries = Json::array();
  for (int64_t from = tail > 0 ? std::max<int64_t>(last - tail + 1, 1) : 1; from <= last;) {
    const Json page = BERTH_TRY(client.call("GET", "/api/audit", {{"from", cat(from)}, {"limit", cat(page_size)}}));
    for (const Json& entry : page) entries.append(entry);
    from = std::max(from + page_size, page.at(page.size() - 1)["index"].integer() + 1);
  }
  BERTH_TRY(show_rows(
      entries, json,
      {column("INDEX", "index"), age("WHEN", "time_ms"), column("EVENT", "event"), column("PROJECT", "project"),
       column("SUBJECT", "subject"), column("ON", "node"), column("BY", "actor"), column("DETAIL", "detail")}));
  const int64_t missing = last + 1 - entries.at(0)["index"].integer() - static_cast<int64_t>(entries.size());
  if (entries.size() == 0 || missing <= 0) return 0;
  return fail(Status::failed, missing, " entries are missing from this list; see `berth audit verify`");
}

Exit verify_audit(const Client& client, bool json, int64_t since) {
  const Json verdict = BERTH_TRY(client.call("GET", "/api/audit/verify", {{"since", cat(since)}}));
  const bool whole = verdict["problems"].size() == 0;
  if (json) BERTH_TRY(print(verdict.indented()));
  if (!json && whole) {
    BERTH_TRY(print(cat("the chain is whole: ", verdict["entries"].integer(), " entries, and the heads that ",
                        verdict["heads"].integer(), " nodes keep\n")));
    if (const int64_t expired = verdict["expired"].integer(); expired > 0)
      BERTH_TRY(print(cat("the first ", expired, " entries have been deleted, to stay within audit.archive_size\n")));
  }
  for (const Json& problem : verdict["problems"]) complain(problem.string());
  return whole ? 0 : 1;
}

}  // namespace berth
