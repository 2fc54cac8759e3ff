// SPDX-License-Identifier: Apache-2.0
// Volumes, networks and tokens.
#include <set>

#include "core/base/output_file.hpp"
#include "core/model/syntax/units.hpp"
#include "hosts/berth/commands.hpp"
#include "hosts/berth/current_project.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

std::string volume_path(const std::string& name) { return "/api/compute/volumes/" + percent_encode(name); }

StringMap pairs_in(const Strings& texts) {
  StringMap pairs;
  for (const std::string& text : texts) {
    const auto [key, value] = cut(text, '=');
    pairs[std::string(key)] = value.value_or("");
  }
  return pairs;
}

/// The options of Docker's local driver that make a bind.
Result<> read_device(StringMap options, VolumeSpec& spec) {
  if (options.empty()) return {};
  for (const auto& [key, value] : options) {
    if (key != "type" && key != "o" && key != "device") return invalid("--opt: there is no option ", quote(key));
  }
  Strings flags = split(options["o"], ',');
  const bool binds = std::erase(flags, "bind") + std::erase(flags, "rbind") > 0;
  spec.read_only = std::erase(flags, "ro") > 0;
  std::erase(flags, "rw");
  if (!binds || options["device"].empty())
    return invalid("--opt: berth mounts no file systems; mount it on the node, and give o=bind and device=FOLDER");
  if (!flags.empty()) return invalid("--opt: the mount option ", quote(flags.front()), " is not supported");
  spec.device = options["device"];
  return {};
}

Exit print_full_names(const Json& rows) {
  std::set<std::string> names;
  for (const Json& row : rows) names.insert(row["full_name"].string() + '\n');
  return print(join(Strings(names.begin(), names.end()), ""));
}

/// As on Docker, a gateway or a range belongs to the subnet that it is in.
Result<Addressing> addressing_in(const ResourceFlags& flags) {
  Addressing addressing{.ipv6 = flags.ipv6};
  for (const std::string& subnet : flags.subnets) addressing.subnets.push_back({subnet});
  BERTH_TRY(validate(addressing));
  if (pools_of(addressing).size() < flags.subnets.size()) return invalid("an IPv6 subnet needs --ipv6");
  for (const auto& [given, member] :
       {std::pair(&flags.gateways, &NetworkSubnet::gateway), std::pair(&flags.ip_ranges, &NetworkSubnet::ip_range)}) {
    for (const std::string& text : *given) {
      const Address address = BERTH_TRY(Address::parse(cut(text, '/').first));
      const auto home = std::ranges::find_if(addressing.subnets, [address](const NetworkSubnet& it) {
        return Subnet::parse(it.subnet)->contains(address);
      });
      if (home == addressing.subnets.end()) return invalid(printable(text), " is in no subnet that --subnet gives");
      (*home).*member = text;
    }
  }
  for (const auto& [key, value] : pairs_in(flags.options)) {
    addressing.mtu = key == "com.docker.network.driver.mtu" ? parse_integer<int>(value).value_or(0) : 0;
    if (addressing.mtu == 0) return invalid("the only option of a network is com.docker.network.driver.mtu=BYTES");
  }
  return addressing;
}

}  // namespace

Exit run_job_here(const Client& client, RunFlags flags) {
  if (std::ranges::none_of(flags.volumes, names_volume)) return run_job(client, flags);
  CurrentProject project = BERTH_TRY(CurrentProject::of(client));
  for (std::string& mount : flags.volumes) {
    const std::string source(cut(mount, ':').first);
    if (names_volume(mount)) mount.replace(0, source.size(), BERTH_TRY(project.volume(source, true)).name);
  }
  return run_job(project.client, flags);
}

Exit create_volume(const Client& client, const ResourceFlags& flags) {
  CurrentProject project = BERTH_TRY(CurrentProject::of(client));
  const auto [name, query] = BERTH_TRY(project.volume(flags.name, true));
  VolumeSpec spec{{.name = name, .labels = pairs_in(flags.labels)}};
  BERTH_TRY(read_device(pairs_in(flags.options), spec));
  const Json volume = BERTH_TRY(project.client.call("POST", "/api/compute/volumes", query, to_json(spec)));
  return print(volume["full_name"].string() + '\n');
}

Exit list_volumes(const Client& client, const ResourceFlags& flags) {
  const Json rows = BERTH_TRY(client.call("GET", "/api/compute/volumes"));
  if (flags.quiet) return print_full_names(rows);
  const auto holder = [](const Json& row) {
    return printable(row[row["device"].string().empty() ? "backend" : "device"].string());
  };
  return show_rows(
      rows, flags.json,
      {column("PROJECT", "project"),
       column("NAME", "name"),
       column("FULL NAME", "full_name"),
       {"BACKEND", holder},
       column("NODE", "node"),
       {"SIZE", [](const Json& row) { return row["bytes"].is_null() ? "" : format_bytes(row["bytes"].integer()); }},
       {"USE", [](const Json& row) { return row["in_use"].boolean() ? "in use" : "orphaned"; }}});
}

Exit remove_volumes(const Client& client, const ResourceFlags& flags) {
  CurrentProject project = BERTH_TRY(CurrentProject::of(client));
  return for_each(flags.names, [&](const std::string& given) -> Exit {
    auto [name, query] = BERTH_TRY(project.volume(given, false));
    query.insert(query.end(), {{"force", flags.force ? "true" : "false"}, {"node", flags.node}});
    BERTH_TRY(project.client.call("DELETE", volume_path(name), query));
    return 0;
  });
}

Exit import_volume(const Client& client, const ResourceFlags& flags) {
  if (flags.file == "-" && ::isatty(STDIN_FILENO) == 1) return invalid("name a tar, or pipe one in");
  CurrentProject project = BERTH_TRY(CurrentProject::of(client));
  auto [name, query] = BERTH_TRY(project.volume(flags.name, true));
  query.insert(query.end(), {{"backend", flags.backend}, {"node", flags.node}});
  const Fd file = BERTH_TRY(flags.file == "-" ? Fd::duplicate(STDIN_FILENO) : open_file(flags.file, O_RDONLY));
  BERTH_TRY(project.client.upload("PUT", volume_path(name), query,
                                  [&file](const auto& send) { return FileReader(file.get()).drain(send); }));
  return 0;
}

Exit export_volume(const Client& client, const ResourceFlags& flags) {
  if (flags.file == "-" && ::isatty(STDOUT_FILENO) == 1) return invalid("name a file for the tar, or redirect it");
  CurrentProject project = BERTH_TRY(CurrentProject::of(client));
  auto [name, query] = BERTH_TRY(project.volume(flags.name, false));
  query.emplace_back("node", flags.node);
  if (!flags.pause_limit.empty())
    query.emplace_back("pause_limit_ms", cat(BERTH_TRY(parse_duration_ms(flags.pause_limit).within("--pause-limit"))));
  // First, so that nothing is paused for a file that cannot be written.
  const auto file = BERTH_TRY(OutputFile::open(flags.file));
  const Response response = BERTH_TRY(project.client.request("GET", volume_path(name), query));
  auto saved = response.message->drain([&file](std::string_view piece) { return write_all(file->fd(), piece); });
  if (saved) saved = file->finish();
  return saved ? Exit(0) : saved.error().within("the export is incomplete");
}

Exit create_network(const Client& client, const ResourceFlags& flags) {
  const Addressing addressing = BERTH_TRY(addressing_in(flags));
  const NetworkSpec spec{{.name = flags.name, .labels = pairs_in(flags.labels)}, flags.internal, addressing};
  return print(BERTH_TRY(client.call("POST", "/api/networks", {}, to_json(spec)))["full_name"].string() + '\n');
}

Exit list_networks(const Client& client, const ResourceFlags& flags) {
  const Json rows = BERTH_TRY(client.call("GET", "/api/networks"));
  if (flags.quiet) return print_full_names(rows);
  const auto subnets = [](const Json& row) {
    Strings shown;
    for (const Json& entry : row["addressing"]["subnets"]) shown.push_back(entry["subnet"].string());
    return join(shown, ",");
  };
  return show_rows(rows, flags.json,
                   {column("PROJECT", "project"),
                    column("NAME", "name"),
                    column("FULL NAME", "full_name"),
                    yes_or_no("INTERNAL", "internal"),
                    {"SUBNETS", subnets},
                    joined("SERVICES", "users", ", ")});
}

Exit remove_networks(const Client& client, const ResourceFlags& flags) {
  return for_each(flags.names, [&](const std::string& name) -> Exit {
    const auto removed = client.call("DELETE", "/api/networks/" + percent_encode(name));
    return removed || (flags.force && removed.error().status == Status::not_found) ? Exit(0) : removed.error();
  });
}

Exit call_each(const Client& client, std::string_view method, const std::string& folder, const Strings& names,
               std::string_view rest, const Query& query, const Json& body) {
  return for_each(names, [&](const std::string& name) -> Exit {
    BERTH_TRY(client.call(method, cat(folder, percent_encode(name), rest), query, body));
    return 0;
  });
}

Exit create_token(const Client& client, const std::string& name, const std::string& scope, const std::string& project,
                  const std::string& lifetime, bool json) {
  if (scope.empty() && project.empty())
    return invalid("give the token a scope: --admin, --read-only or --project NAME");
  Json body = Json::object({{"name", name}, {"scope", scope.empty() ? "project" : scope}, {"project", project}});
  if (!lifetime.empty()) {
    const int64_t ms = BERTH_TRY(parse_duration_ms(lifetime).within("--expires"));
    if (ms == 0) return invalid("--expires: the time must be above zero");
    body.put("lifetime_ms", ms);
  }
  const Json token = BERTH_TRY(client.call("POST", "/api/tokens", {}, body));
  return print(json ? token.indented() : token["token"].string() + '\n');
}

Exit remove_tokens(const Client& client, const Strings& names) {
  return call_each(client, "DELETE", "/api/tokens/", names);
}

}  // namespace berth
