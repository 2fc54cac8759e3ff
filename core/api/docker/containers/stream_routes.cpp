// SPDX-License-Identifier: Apache-2.0
#include "core/api/docker/containers/create_request.hpp"
#include "core/api/docker/containers/facts.hpp"
#include "core/api/docker/containers/stream_client.hpp"
#include "core/api/docker/routes.hpp"
#include "core/api/docker/times.hpp"
#include "core/model/protocol/limits.hpp"
#include "core/model/syntax/log_tag.hpp"
#include "core/policy/services/containers.hpp"
#include "support/url.hpp"

namespace berth::api::docker {
namespace {

StreamFormat format_for(const Request& request, const engine::Container& container) {
  return {container.version.spec.tty.has_value(), request.flag("stdout"), request.flag("stderr")};
}

/// The labels, variables and tag that the options of its log ask for, and a space.
std::string log_details_of(const Request& request, const engine::Container& container) {
  Inventory inventory(request);
  const Json options = settings_of(container.standalone)["HostConfig"]["LogConfig"]["Config"];
  const Json config = config_of(container, inventory);
  StringMap details;
  const auto offer = [&](const std::string& kind, const std::string& name, std::string_view value) {
    const std::string& pattern = options[kind + "-regex"].string();
    if (contains(split(options[kind].string(), ','), name) || (!pattern.empty() && matches_pattern(pattern, name)))
      details[name] = value;
  };
  for (const Json& label : config["Labels"]) offer("labels", label.key(), label.string());
  for (const Json& entry : config["Env"]) {
    if (const auto [name, value] = cut(entry.string(), '='); value) offer("env", std::string(name), *value);
  }
  if (const std::string& tag = options["tag"].string(); !tag.empty())
    details["tag"] =
        expand_log_tag(tag, {container.id.substr(0, 12), container.name, container.version.spec.image}).value_or(tag);
  Strings pairs;
  for (const auto& [name, value] : details) pairs.push_back(cat(percent_encode(name), '=', percent_encode(value)));
  return join(pairs, ",") + ' ';
}

Result<> send_container_logs(const Request& request) {
  const engine::Container container = BERTH_TRY(request.container());
  StreamFormat format = format_for(request, container);
  if (!format.output && !format.errors)
    return invalid("Bad parameters: you must choose at least one stream, stdout or stderr");
  format.timestamps = request.flag("timestamps");
  if (request.flag("details")) format.details = log_details_of(request, container);
  format.since_ns = BERTH_TRY(request.moment_ns("since")).value_or(0);
  format.until_ns = BERTH_TRY(request.moment_ns("until"));
  if (format.until_ns == 0) format.until_ns.reset();
  engine::LogOptions options{{.since_ms = format.since_ns / ns_per_ms}, request.flag("follow")};
  // Anything but a count means all.
  if (const auto lines = parse_integer<int64_t>(request.parameter("tail")); lines >= 0) options.tail_lines = lines;
  const auto until_ms = format.until_ns ? std::optional(*format.until_ns / ns_per_ms) : std::nullopt;
  StreamClient client(request, std::move(format));
  return client.finish(request.engine.container_streams->logs(client, container.id, options, until_ms));
}

Result<> attach_to_container(const Request& request) {
  const engine::Container container = BERTH_TRY(request.container());
  StreamFormat format = format_for(request, container);
  format.takes_over = true;
  const DetachKeys keys = BERTH_TRY(DetachKeys::parse(request.parameter("detachKeys")));
  if (format.raw) format.detach = keys;
  StreamClient client(request, std::move(format));
  engine::ContainerStreamsApi& streams = *request.engine.container_streams;
  if (request.flag("stream"))
    return client.finish(streams.attach(client, container.id, request.flag("stdin"), request.flag("logs")));
  return client.finish(request.flag("logs") ? streams.logs(client, container.id, {}, {}) : client.begin_output());
}

Result<TerminalSize> size_asked_for(const Request& request) {
  const auto rows = parse_integer<uint16_t>(request.parameter("h"));
  const auto columns = parse_integer<uint16_t>(request.parameter("w"));
  if (!rows || !columns) return invalid("the parameters h and w must be a height and a width");
  return TerminalSize{*rows, *columns};
}

Result<> resize_container(const Request& request) {
  const TerminalSize size = BERTH_TRY(size_asked_for(request));
  return request.acknowledge(request.engine.container_streams->resize(BERTH_TRY(request.container()).id, size), 200);
}

Result<> create_exec(const Request& request) {
  const Json body = BERTH_TRY(request.http.json_body());
  const Fields fields(body);
  const engine::Container container = BERTH_TRY(request.container());
  engine::ExecSession session{.container = container.id};
  ServiceExec& command = session.command;
  command = {.argv = fields.list("Cmd"),
             .user = fields.text("User"),
             .working_dir = fields.text("WorkingDir"),
             .open_stdin = fields.flag("AttachStdin")};
  if (fields.flag("Tty")) command.tty = terminal_size_in(fields).value_or(TerminalSize{});
  for (const std::string& entry : fields.list("Env")) {
    if (const auto [name, value] = cut(entry, '='); value) command.env[std::string(name)] = *value;
  }
  session.settings.text = Json::object({{"OpenStdout", fields.flag("AttachStdout")},
                                        {"OpenStderr", fields.flag("AttachStderr")},
                                        {"DetachKeys", fields.text("DetachKeys")}})
                              .text();
  const bool privileged = fields.flag("Privileged");
  BERTH_TRY(fields.check());
  BERTH_TRY(DetachKeys::parse(fields.text("DetachKeys")));
  if (command.env.size() > max_variables || command.env.contains(""))
    return invalid("Env has a variable with no name, or too many");
  if (!command.working_dir.empty() && !command.working_dir.starts_with('/'))
    return invalid("WorkingDir must be an absolute path");
  if (privileged && !container.version.spec.privileged)
    return invalid("Privileged is not supported by berth for an exec, which has the privileges of its container");
  const std::string id =
      BERTH_TRY(request.engine.container_streams->create_exec(request.http.caller, std::move(session)));
  return request.reply(Json::object({{"Id", id}}), 201);
}

Result<> start_exec(const Request& request) {
  const Json body = BERTH_TRY(request.http.json_body());
  const Fields fields(body);
  engine::ContainerStreamsApi& streams = *request.engine.container_streams;
  const engine::ExecSession session = BERTH_TRY(streams.find_exec(request.subject));
  const Json said = BERTH_TRY(Json::parse(session.settings.text));
  // It is this request's Tty, and not the command's, that says whether there are frames.
  StreamFormat format{fields.flag("Tty"), said["OpenStdout"].boolean(), said["OpenStderr"].boolean(), true};
  const bool detached = fields.flag("Detach");
  BERTH_TRY(fields.check());
  if (detached) return request.acknowledge(streams.start_exec(nullptr, session.id, terminal_size_in(fields)), 200);
  if (session.command.tty) format.detach = BERTH_TRY(DetachKeys::parse(said["DetachKeys"].string()));
  StreamClient client(request, std::move(format));
  return client.finish(streams.start_exec(&client, session.id, terminal_size_in(fields)));
}

Result<> resize_exec(const Request& request) {
  return request.acknowledge(
      request.engine.container_streams->resize_exec(request.subject, BERTH_TRY(size_asked_for(request))), 200);
}

Result<> inspect_exec(const Request& request) {
  const engine::ExecSession session = BERTH_TRY(request.engine.container_streams->find_exec(request.subject));
  const ServiceExec& command = session.command;
  const Json process = Json::object({{"tty", command.tty.has_value()},
                                     {"entrypoint", command.argv.front()},
                                     {"arguments", to_json(Strings(command.argv.begin() + 1, command.argv.end()))},
                                     {"privileged", false},
                                     {"user", command.user}});
  Json shown = Json::object({{"ID", session.id},
                             {"Running", session.running},
                             {"ExitCode", to_json(session.exit_code)},
                             {"ProcessConfig", process},
                             {"OpenStdin", command.open_stdin},
                             {"CanRemove", false},
                             {"ContainerID", policy::long_id(session.container)},
                             {"Pid", 0}});
  const Json said = BERTH_TRY(Json::parse(session.settings.text));
  for (const char* name : {"OpenStdout", "OpenStderr"}) shown.put(name, said[name]);
  return request.reply(shown);
}

}  // namespace

Routes stream_routes() {
  return {{"GET", "/containers/*/logs", send_container_logs, Reach::viewer},
          {"POST", "/containers/*/attach", attach_to_container},
          {"POST", "/containers/*/resize", resize_container},
          {"POST", "/containers/*/exec", create_exec},
          {"POST", "/exec/*/start", start_exec},
          {"POST", "/exec/*/resize", resize_exec},
          {"GET", "/exec/*/json", inspect_exec}};
}

}  // namespace berth::api::docker
