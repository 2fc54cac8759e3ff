// SPDX-License-Identifier: Apache-2.0
#include "plugins/docker/containers/container_state.hpp"

#include "internal/failpoint.hpp"
#include "plugins/docker/engine/frames.hpp"
#include "plugins/docker/engine/owner.hpp"
#include "plugins/docker/init/protocol.hpp"
#include "support/files.hpp"
#include "support/launch.hpp"
#include "support/text.hpp"

namespace berth::docker {
namespace {

/// The engine makes this up for a container that it last saw running.
constexpr int code_when_found_dead = 255;

std::vector<Port> ports_in(const Json& bindings) {
  std::vector<Port> ports;
  for (const Json& target : bindings) {
    const auto [number, protocol] = cut(target.key(), '/');
    for (const Json& binding : target) {
      const std::string& address = binding["HostIp"].string();
      const Port port{.target = parse_integer<uint16_t>(number).value_or(0),
                      .published = parse_integer<uint16_t>(binding["HostPort"].string()).value_or(0),
                      .host_ip = address == "0.0.0.0" || address == "::" ? "" : address,
                      .protocol = protocol == "udp" ? Protocol::udp : Protocol::tcp};
      if (!contains(ports, port)) ports.push_back(port);
    }
  }
  return ports;
}

}  // namespace

StartReports StartReports::parse(std::string_view text, std::string_view boot) {
  StartReports reports;
  for (const std::string& line : split(text, '\n')) {
    const auto [kind, rest] = cut(line, ' ');
    reports.of_this_boot |= kind == "boot" && rest == boot;
    reports.executing |= kind == "executing";
    reports.withdrawn |= kind == "withdrawn";
    if (const auto [log_end, started_at] = cut(rest.value_or(""), ' '); kind == "follows" && started_at)
      reports.earlier = {std::string(*started_at), parse_integer<int64_t>(log_end).value_or(0)};
    if (kind == "failed" && !reports.failure) reports.failure = parse_failure(rest.value_or(""));
  }
  return reports;
}

bool runs_our_init(const Json& inspected) { return inspected["Path"].string() == init_path; }

bool is_root(const Json& inspected) { return inspected["Config"]["Labels"].find(root_label) != nullptr; }

bool keeps_log(const Json& inspected) { return inspected["HostConfig"]["LogConfig"]["Type"].string() != "none"; }

std::string handle_of(const Json& inspected) {
  return is_root(inspected) ? base_name(inspected["Name"].string()) : inspected["Id"].string();
}

bool holds_files(std::string_view status) { return status != "created" && status != "removing" && status != "dead"; }

std::optional<int> code_of_refusal(const Json& inspected, const Error& refusal) {
  const Json& state = inspected["State"];
  if (state["Running"].boolean() || printable(trim(state["Error"].string())) != refusal.message) return std::nullopt;
  // For any other cause the engine leaves the code of the run before.
  const int code = static_cast<int>(state["ExitCode"].integer());
  const bool of_command = code == exit_no_such_command || code == exit_not_executable;
  return refusal.status == Status::invalid && of_command ? code : exit_launch_failed;
}

ListedInstance describe(const std::string& id, const Json& inspected, const StartReports& reports) {
  const Json& state = inspected["State"];
  const int code = static_cast<int>(state["ExitCode"].integer());
  const std::string& error = state["Error"].string();
  const bool held_back = runs_our_init(inspected) && reports.of_this_boot && !reports.executing;
  const bool rebooted = runs_our_init(inspected) && !reports.of_this_boot;
  // Until the engine starts a container again, all that it says of it is about the earlier run.
  const std::string& started_at = state["StartedAt"].string();
  const bool started = parse_time_ns(started_at) && !(reports.earlier && reports.earlier->started_at == started_at);
  ListedInstance instance{.id = id, .state = Phase::exited};
  if (state["Running"].boolean()) {
    instance.state = held_back ? Phase::starting : Phase::running;
    instance.ports = ports_in(inspected["NetworkSettings"]["Ports"]);
    for (const Json& network : inspected["NetworkSettings"]["Networks"]) {
      if (instance.address.empty()) instance.address = network["IPAddress"].string();
    }
  } else if (reports.failure) {
    instance.exit = reports.failure;
  } else if (rebooted && !failpoint("believed_engine") && (code == code_when_found_dead || !started)) {
    // A power cut can also undo the engine's record of a start.
    instance.exit = {.message = "the machine restarted before its exit was recorded"};
  } else if (!started && (error.empty() || reports.earlier)) {
    instance.state = Phase::starting;
  } else if (!started) {
    instance.exit = {.started = false, .code = code, .message = printable(error)};
  } else if (held_back) {
    instance.exit = {
        .started = false, .code = exit_launch_failed, .message = "the instance was ended before its program started"};
  } else {
    instance.exit = {.code = code,
                     .out_of_memory = code != 0 && state["OOMKilled"].boolean(),
                     .time_ms = parse_time_ns(state["FinishedAt"].string()).value_or(0) / 1'000'000};
  }
  return instance;
}

}  // namespace berth::docker
