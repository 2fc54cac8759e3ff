// SPDX-License-Identifier: Apache-2.0
#include "core/model/service_status.hpp"
#include "core/model/syntax/units.hpp"
#include "hosts/berth/commands.hpp"
#include "hosts/berth/current_project.hpp"
#include "hosts/berth/project_images.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

Result<config::ComposeProject> load(config::ComposeOptions options) {
  config::ComposeProject project = BERTH_TRY(config::load_compose(in_this_environment(std::move(options))));
  for (const std::string& warning : project.warnings) complain("warning: " + warning);
  return project;
}

Result<std::string> project_path(const config::ComposeOptions& options) {
  const bool is_named = options.files.empty() && !options.project.empty();
  return "/api/projects/" + percent_encode(is_named ? options.project : BERTH_TRY(load(options)).name);
}

/// Prints every refusal but the last, which is the error.
Result<config::RunnableProject> make_runnable(const config::ComposeProject& file) {
  auto project = config::runnable(file);
  const Strings lines = project ? project->warnings : split(project.error().message, '\n');
  for (size_t i = 0; i < lines.size(); ++i) {
    if (!project && i + 1 == lines.size()) return invalid(lines[i]);
    complain(project ? "warning: " + lines[i] : lines[i]);
  }
  return project;
}

Exit print_actions(const Json& report, const config::RunnableProject* project = nullptr) {
  for (const Json& warning : report["warnings"]) complain("warning: " + warning.string());
  std::string text;
  for (const Json& action : report["actions"]) {
    if (action.string() == "orphan")
      complain(cat("warning: service ", action.key(), " is not in the file; remove it with --remove-orphans"));
    if (action.string() != "orphan") text += cat(action.key(), ": ", action.string(), '\n');
  }
  for (const Json& name : report["missing_images"])
    text += cat(name.string(), ": its image would be ",
                project != nullptr && is_built(*project, name.string()) ? "built" : "pulled", '\n');
  return print(text);
}

/// With each node's score or every reason against it, where a controller answered.
Exit print_trial(const Json& report, bool json, const config::RunnableProject* project = nullptr) {
  BERTH_TRY(json ? print(report.indented()) : print_actions(report, project));
  Json rows = Json::array();
  for (const Json& service : report["placements"]) {
    for (const Json& node : service) rows.append(node).put("service", service.key());
  }
  if (!json && rows.size() > 0) {
    BERTH_TRY(print(
        '\n' + format_table(rows, {column("SERVICE", "service"), column("NODE", "node"), column("BACKEND", "backend"),
                                   column("SCORE", "score"), joined("AGAINST", "reasons", "; ")})));
  }
  for (const Json& refusal : report["refusals"]) complain(refusal.string());
  return report["refusals"].size() == 0 ? 0 : 1;
}

/// Whether a log could explain its failure. It cannot for replicas that were stopped, or were never started.
bool has_log(const Json& service) {
  for (const Json& replica : service["replicas"]) {
    const std::string& state = replica["state"].string();
    if (state != name_of(ReplicaState::stopped) && state != name_of(ReplicaState::pending)) return true;
  }
  return false;
}

/// Fails unless each service of the report is still as that apply left it.
Result<> check_not_overtaken(const Json& report, const Json& services) {
  StringMap now;
  for (const Json& service : services) now[service["name"].string()] = service["change"].string();
  for (const Json& action : report["actions"]) {
    const std::string name(action.key());
    if (action.string() == "orphan" || action.string() == "remove") continue;
    if (!now.contains(name)) return fail(Status::conflict, "service ", name, " was removed by another client");
    if (now.at(name) != report["changes"][name].string())
      return fail(Status::conflict, "service ", name, " was changed again by another client; see `berth history`");
  }
  return {};
}

Exit wait_for(const Client& client, const std::string& path, const Json& report, int64_t timeout_ms) {
  const Deadline deadline = timeout_ms > 0 ? Deadline::in(std::chrono::milliseconds(timeout_ms)) : Deadline{};
  for (auto pause = std::chrono::milliseconds(5);; pause = std::min(pause * 2, std::chrono::milliseconds(50))) {
    auto polled = client.call("GET", path);
    // Long enough for a daemon to restart, or for another controller to take over.
    for (const Deadline timeout{std::min(deadline.at, Deadline::in(std::chrono::seconds(30)).at)};
         !polled && polled.error().status == Status::unavailable && timeout.pause(pause);) {
      polled = client.call("GET", path);
    }
    const Json services = BERTH_TRY(std::move(polled));
    BERTH_TRY(check_not_overtaken(report, services));
    std::string unready;
    for (const Json& service : services) {
      const std::string& rollout = service["rollout"].string();
      const std::string& action = report["actions"][service["name"].string()].string();
      if (rollout == name_of(Rollout::settled) || action.empty() || action == "orphan" || action == "remove") continue;
      unready = cat("service ", service["name"].string(), ": ", service["reason"].string());
      if (rollout != name_of(Rollout::failed)) continue;
      return fail(Status::failed, unready,
                  has_log(service) ? cat("; see `berth logs ", service["name"].string(), '`') : "");
    }
    if (unready.empty()) return 0;
    if (!deadline.pause(pause)) return fail(Status::timed_out, "gave up waiting for ", unready);
  }
}

}  // namespace

Exit show_config(const config::ComposeOptions& options, bool json) {
  const Json resolved = config::compose_json(BERTH_TRY(load(options)));
  return print(json ? resolved.indented() : config::as_yaml(resolved));
}

Exit apply_project(const Client& client, const config::ComposeOptions& options, const ApplyFlags& flags) {
  const int64_t timeout_ms = BERTH_TRY(parse_duration_ms(flags.wait_timeout).within("--wait-timeout"));
  const config::ComposeProject file = BERTH_TRY(load(options));
  const config::RunnableProject project = BERTH_TRY(make_runnable(file));
  const std::string path = "/api/projects/" + file.name;
  const Json body = to_json(project.spec);
  Query query{{"remove_orphans", flags.remove_orphans ? "true" : "false"}, {"dry_run", "true"}};
  const Json trial = BERTH_TRY(client.call("PUT", path, query, body));
  for (const Json& name : trial["missing_images"]) {
    if (!flags.dry_run || is_built(project, name.string()) ||
        (flags.pull != "never" && project.pull_policies.at(name.string()) != "never"))
      continue;
    const ServiceSpec& spec = project.spec.services.at(name.string());
    return fail(Status::not_found, spec.place, ": service ", quote(name.string()), ": there is no image ",
                printable(spec.image),
                " here, and it may not be pulled; get it with `berth image pull` or `berth image import`");
  }
  if (flags.dry_run) return print_trial(trial, flags.json, &project);
  BERTH_TRY(provide_images(client.in_project(file.name), project, trial, flags));
  query.pop_back();
  const Json report = BERTH_TRY(client.call("PUT", path, query, body));
  BERTH_TRY(print_actions(report));
  return flags.wait || timeout_ms > 0 ? wait_for(client, path, report, timeout_ms) : 0;
}

Exit show_history(const Client& client, const config::ComposeOptions& options, bool json) {
  const auto changes = [](const Json& row) {
    Strings shown;
    for (const Json& name : row["changed"]) {
      const Json& service = row["services"][name.string()];
      const std::string digits(cut(service["digest"].string(), ':').second.value_or("").substr(0, 12));
      shown.push_back(
          cat(name.string(), " (", service.is_null() ? "removed" : cat(service["image"].string(), ' ', digits), ')'));
    }
    return cat(row["rollback_to"].is_null() ? "" : cat("back to ", row["rollback_to"].integer(), ": "), join(shown));
  };
  return show_rows(
      BERTH_TRY(client.call("GET", BERTH_TRY(project_path(options)) + "/history")), json,
      {column("REVISION", "revision"), age("APPLIED", "time_ms"), column("BY", "actor"), Column{"CHANGES", changes}});
}

Exit roll_back(const Client& client, const config::ComposeOptions& options, int64_t revision, const ApplyFlags& flags) {
  const int64_t timeout_ms = BERTH_TRY(parse_duration_ms(flags.wait_timeout).within("--wait-timeout"));
  const std::string path = BERTH_TRY(project_path(options));
  Query query{{"dry_run", flags.dry_run ? "true" : "false"}};
  if (revision > 0) query.emplace_back("revision", cat(revision));
  const Json report = BERTH_TRY(client.call("POST", path + "/rollback", query));
  if (flags.dry_run) return print_trial(report, false);
  BERTH_TRY(print_actions(report));
  return flags.wait || timeout_ms > 0 ? wait_for(client, path, report, timeout_ms) : 0;
}

Exit take_down(const Client& client, const config::ComposeOptions& options, bool with_volumes) {
  std::string name = options.project;
  Json body;
  if (!options.files.empty() || name.empty()) {
    const config::ComposeProject file = BERTH_TRY(load(options));
    name = file.name;
    Strings own;
    for (const config::Yaml& volume : file.document["volumes"].children) {
      if (volume.text_of("external") != "true") own.push_back(volume.text_of("name"));
    }
    body = to_json(std::map<std::string, Strings>{{"volumes", own}});
  }
  const std::string path = "/api/projects/" + percent_encode(name);
  if (BERTH_TRY(client.call("GET", path)).size() == 0)
    complain(cat("warning: project ", quote(name), " has no services", with_volumes ? "; removing its volumes" : ""));
  const Json reply =
      BERTH_TRY(with_volumes ? client.call("DELETE", path, {{"volumes", "true"}}, body) : client.call("DELETE", path));
  for (const Json& volume : reply["in_use"])
    complain(cat("warning: volume ", printable(volume.string()), " is still in use, and was kept"));
  return 0;
}

Exit command_services(const Client& client, std::string_view method, std::string_view action, const Strings& names,
                      const std::string& replica) {
  return call_each(client, method, service_path("", ""), names, action, replica_query(replica));
}

}  // namespace berth
