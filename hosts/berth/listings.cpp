// SPDX-License-Identifier: Apache-2.0
#include <set>

#include "core/base/clock.hpp"
#include "core/model/backend_status.hpp"
#include "core/model/ports.hpp"
#include "core/model/syntax/units.hpp"
#include "hosts/berth/commands.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

std::string short_command(const Json& job) {
  constexpr size_t longest = 32;
  std::string command = join(from_json<Strings>(job["command"]).value_or({}), " ");
  if (command.size() <= longest) return command;
  size_t end = longest - 3;
  while (end > 0 && (command[end] & 0xC0) == 0x80) --end;  // Not in the middle of a character.
  return command.substr(0, end) + "...";
}

std::string short_digest(const Json& image) {
  return std::string(cut(image["digest"].string(), ':').second.value_or("").substr(0, 12));
}

std::string familiar_name(const Json& image) {
  if (image["name"].string() == image["digest"].string()) return "<none>";
  const auto name = ImageName::parse(image["name"].string());
  return name ? name->familiar() : image["name"].string();
}

}  // namespace

Column yes_or_no(std::string heading, const char* key) {
  return {std::move(heading), [key](const Json& row) { return row[key].boolean() ? "yes" : "no"; }};
}

Column joined(std::string heading, const char* key, const char* separator) {
  return {std::move(heading),
          [=](const Json& row) { return join(from_json<Strings>(row[key]).value_or({}), separator); }};
}

Column age(std::string heading, std::string key) {
  return {std::move(heading), [key = std::move(key)](const Json& row) {
            return cat(format_duration(std::max<int64_t>(now_ms() - row[key].integer(), 1000)), " ago");
          }};
}

// A column for the node appears once the rows are not all one node's.
Exit show_rows(const Json& rows, bool json, std::vector<Column> columns) {
  std::set<std::string> nodes;
  for (const Json& row : rows) nodes.insert(row["node"].string());
  nodes.erase("");
  if (nodes.size() < 2) std::erase_if(columns, [](const Column& it) { return it.heading == "NODE"; });
  return print(json ? rows.indented() : format_table(rows, columns));
}

Exit reload_backends(const Client& client) {
  const auto changes =
      BERTH_TRY(from_json<std::vector<BackendChange>>(BERTH_TRY(client.call("POST", "/api/backends/reload"))));
  int code = 0;
  for (const auto& [name, change, reason] : changes) {
    BERTH_TRY(print(printable(cat(name, ": ", name_of(change), reason.empty() ? "" : ": ", reason)) + '\n'));
    if (!reason.empty() && change != BackendChange::Kind::kept) code = 1;
  }
  return code;
}

Exit list_backends(const Client& client, bool json) {
  const Json backends = BERTH_TRY(client.call("GET", "/api/backends"));
  if (backends.size() == 0 && !json) complain("there are no backends: a node needs a compute section in its file");
  if (!backends.at(0)["node"].is_null()) {
    return show_rows(backends, json,
                     {column("NODE", "node"), column("NAME", "name"), column("STATE", "state"),
                      column("ISOLATION", "isolation"), column("VERSION", "version"), column("REASON", "reason")});
  }
  return print(json ? backends.indented() : format_backends(backends));
}

Exit list_images(const Client& client, bool json) {
  return show_rows(BERTH_TRY(client.call("GET", "/api/images")), json,
                   {{"NAME", familiar_name},
                    {"DIGEST", short_digest},
                    column("PLATFORM", "platform"),
                    {"SIZE", [](const Json& row) { return format_bytes(row["bytes"].integer()); }},
                    age("ADDED", "added_ms")});
}

Exit list_replicas(const Client& client, bool json) {
  const Json services = BERTH_TRY(client.call("GET", "/api/compute"));
  Json rows = Json::array();
  for (const Json& service : services) {
    for (const Json& replica : service["replicas"]) rows.append(replica);
  }
  const auto ports = [](const Json& row) {
    Strings shown;
    for (const ServicePort& port : from_json<ServicePorts>(row["ports"]).value_or({})) {
      const std::string address = port.ipv4_only    ? "0.0.0.0"
                                  : port.has_ipv4() ? port.host_ip
                                                    : cat('[', port.host_ip, ']');
      shown.push_back(cat(address, address.empty() ? "" : ":", port.numbers_from(port.published), "->",
                          port.numbers_from(port.target), '/', name_of(port.protocol)));
    }
    return join(shown, ",");
  };
  return show_rows(
      rows, json,
      {column("PROJECT", "project"), column("NAME", "name"), column("REPLICA", "replica"), column("STATE", "state"),
       column("HEALTH", "health"), column("RESTARTS", "restarts"), column("BACKEND", "backend"), column("NODE", "node"),
       column("IP", "ip"), Column{"PORTS", ports}, column("REASON", "reason")});
}

Exit list_stats(const Client& client, const Strings& names, bool json) {
  std::vector<std::tuple<std::string, Query, std::string>> services;  // With its backend, if that is known.
  for (const std::string& name : names) services.emplace_back(name, Query{}, "");
  const Json all = names.empty() ? BERTH_TRY(client.call("GET", "/api/compute")) : Json();
  for (const Json& service : all)
    services.emplace_back(service["name"].string(), Query{{"project", service["project"].string()}},
                          service["backend"].string());
  Json rows = Json::array();
  std::map<std::string, Error> hung;  // By backend. Each would take as long again.
  bool any_failed = false;
  for (const auto& [name, query, backend] : services) {
    const auto replicas =
        hung.contains(backend) ? hung.at(backend) : client.call("GET", service_path(name, "/stats"), query);
    if (!replicas) {
      complain(names.empty() ? cat("service ", name, ": ", replicas.error().message) : replicas.error().message);
      if (replicas.error().status == Status::timed_out && !backend.empty()) hung.emplace(backend, replicas.error());
      any_failed = true;
      continue;
    }
    for (const Json& replica : *replicas) rows.append(replica);
  }
  if (any_failed && rows.size() == 0) return 1;
  BERTH_TRY(
      show_rows(rows, json,
                {column("PROJECT", "project"),
                 column("NAME", "name"),
                 column("REPLICA", "replica"),
                 {"MEMORY", [](const Json& row) { return format_bytes(row["memory_bytes"].integer()); }},
                 {"CPU TIME", [](const Json& row) { return format_duration(row["cpu_ns"].integer() / 1'000'000); }},
                 column("PIDS", "pids")}));
  return any_failed && !names.empty() ? 1 : 0;
}

Exit list_tokens(const Client& client, bool json) {
  const auto expiry = [](const Json& row) -> std::string {
    if (row["suspended"].boolean()) return "suspended";
    const int64_t left_ms = row["expires_ms"].integer() - now_ms();
    return row["expires_ms"].is_null() ? "never" : left_ms <= 0 ? "expired" : "in " + format_duration(left_ms);
  };
  return show_rows(BERTH_TRY(client.call("GET", "/api/tokens")), json,
                   {column("ID", "id"), column("NAME", "name"), column("SCOPE", "scope"), column("PROJECT", "project"),
                    age("CREATED", "created_ms"), Column{"EXPIRES", expiry}});
}

Exit list_scopes(const Client& client, bool json) {
  const auto use = [](const char* heading, const char* used, const char* limit) {
    return Column{heading, [=](const Json& row) {
                    return cat(row[used].integer(), row[limit].is_null() ? "" : cat('/', row[limit].integer()));
                  }};
  };
  return show_rows(BERTH_TRY(client.call("GET", "/api/scopes")), json,
                   {column("SCOPE", "name"), use("RUNNING", "running", "concurrency"), column("STALE", "stale"),
                    column("QUEUED", "queued"), use("TODAY", "daily_spent", "daily_budget"),
                    use("WEEK", "weekly_spent", "weekly_budget"), use("MONTH", "monthly_spent", "monthly_budget")});
}

Exit list_jobs(const Client& client, bool json) {
  return show_rows(BERTH_TRY(client.call("GET", "/api/jobs")), json,
                   {column("ID", "id"), column("IMAGE", "image"), Column{"COMMAND", short_command},
                    column("BACKEND", "backend"), column("NODE", "node"), column("OUTCOME", "outcome"),
                    column("CODE", "exit_code"), age("CREATED", "created_ms"), column("REASON", "reason")});
}

}  // namespace berth
