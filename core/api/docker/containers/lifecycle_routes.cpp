// SPDX-License-Identifier: Apache-2.0
#include <csignal>

#include "core/api/docker/containers/creation.hpp"
#include "core/api/docker/containers/facts.hpp"
#include "core/api/docker/routes.hpp"
#include "core/model/syntax/units.hpp"
#include "core/policy/services/containers.hpp"

namespace berth::api::docker {
namespace {

Result<> inspect_container(const Request& request) {
  const engine::Container container = BERTH_TRY(request.container());
  Inventory inventory(request);
  Json shown = inspection_of(container, inventory);
  if (request.flag("size")) add_sizes(shown, container, request.engine);
  return request.reply(shown);
}

Result<> start_container(const Request& request) {
  const std::string id = BERTH_TRY(request.container()).id;
  const auto started = request.engine.containers->start(request.http, id);
  if (started) return request.acknowledge({}, *started ? 204 : 304);
  // The CLI takes its own exit code from these words.
  const Error& why = started.error();
  if (why.is(policy::no_such_command)) return why.within("executable file not found");
  return why.is(policy::not_executable) ? why.within("permission denied") : why;
}

Result<policy::StopOptions> stop_options_of(const Request& request) {
  constexpr int64_t longest_seconds = int64_t{365} * 24 * 3600;
  policy::StopOptions options;
  if (const std::string signal = request.parameter("signal"); !signal.empty())
    options.signal = BERTH_TRY(parse_signal(signal));
  if (const auto seconds = BERTH_TRY(request.number("t")))
    options.grace_ms = (*seconds < 0 ? longest_seconds : std::min(*seconds, longest_seconds)) * 1000;
  return options;
}

Result<> stop_container(const Request& request) {
  const policy::StopOptions options = BERTH_TRY(stop_options_of(request));
  const bool stopped =
      BERTH_TRY(request.engine.containers->stop(request.http, BERTH_TRY(request.container()).id, options));
  return request.acknowledge({}, stopped ? 204 : 304);
}

Result<> restart_container(const Request& request) {
  const policy::StopOptions options = BERTH_TRY(stop_options_of(request));
  return request.acknowledge(
      request.engine.containers->restart(request.http, BERTH_TRY(request.container()).id, options));
}

Result<> kill_container(const Request& request) {
  const std::string name = request.parameter("signal");
  const int signal = name.empty() ? SIGKILL : BERTH_TRY(parse_signal(name));
  return request.acknowledge(request.engine.containers->kill(request.http, BERTH_TRY(request.container()).id, signal));
}

template <bool paused>
Result<> pause_container(const Request& request) {
  return request.acknowledge(request.engine.containers->pause(BERTH_TRY(request.container()).id, paused));
}

Result<> wait_for_container(const Request& request) {
  using Awaited = engine::ContainerApi::Awaited;
  const std::map<std::string, Awaited> conditions{{"", Awaited::not_running},
                                                  {"not-running", Awaited::not_running},
                                                  {"next-exit", Awaited::next_exit},
                                                  {"removed", Awaited::removed}};
  const auto condition = conditions.find(request.parameter("condition"));
  if (condition == conditions.end())
    return invalid("invalid condition ", quote(request.parameter("condition")),
                   ": use not-running, next-exit or removed");
  const engine::Container container = BERTH_TRY(request.container());
  // Clients from before conditions wait for the removal of a container that removes itself.
  constexpr int first_with_conditions = 30;
  const bool implied =
      request.version < first_with_conditions && container.standalone && container.standalone->auto_remove;
  const int code = BERTH_TRY(
      request.engine.containers->wait(request.http, container.id, implied ? Awaited::removed : condition->second,
                                      [&request] { return request.http.begin_stream("application/json"); }));
  BERTH_TRY(request.send_line(Json::object({{"StatusCode", code}, {"Error", Json()}})));
  return request.end_stream();
}

Result<> rename_container(const Request& request) {
  const std::string given = request.parameter("name");
  const std::string name = given.substr(given.starts_with('/') ? 1 : 0);
  const engine::Container container = BERTH_TRY(request.container());
  if (name.empty() || name == container.name) return invalid("the parameter name must be a new name for the container");
  return request.acknowledge(
      request.engine.containers->update(container.id, [&name](ReplicaSpec&, ServicePolicy& policy, Standalone&) {
        policy.container_name = name;
        return Result<>();
      }));
}

Result<> update_container(const Request& request) {
  const Json body = BERTH_TRY(request.http.json_body());
  const auto edit = [&body](ReplicaSpec& spec, ServicePolicy& policy, Standalone& own) -> Result<> {
    const Fields fields(body);
    Json settings = settings_of(own);
    Json host = settings.take("HostConfig");
    const auto read = read_resources(fields, spec, policy, host);
    BERTH_TRY(fields.check());
    BERTH_TRY(read);
    BERTH_TRY(refuse_settings(fields, "Ulimits Devices DeviceCgroupRules DeviceRequests CgroupParent"));
    if (own.auto_remove && policy.restart.when != RestartWhen::no)
      return invalid("a container with AutoRemove cannot have a restart policy");
    settings.put("HostConfig", std::move(host));
    own.settings.text = settings.text();
    return {};
  };
  BERTH_TRY(request.engine.containers->update(BERTH_TRY(request.container()).id, edit));
  return request.reply(Json::object({{"Warnings", Json::array()}}));
}

/// The subject is CONTAINER/ALIAS. It holds from the container's next start.
Result<> remove_link(const Request& request) {
  const std::string path = request.subject.substr(request.subject.starts_with('/') ? 1 : 0);
  const auto [name, named] = cut(path, '/');
  const std::string alias(named.value_or(""));
  const auto edit = [&](ReplicaSpec& /*spec*/, ServicePolicy& policy, Standalone& own) -> Result<> {
    if (own.legacy_links.erase(alias) + policy.links.erase(alias) == 0)
      return fail(Status::not_found, "No such link: ", printable(path));
    Json settings = settings_of(own);
    Json kept;
    for (const Json& link : settings["HostConfig"]["Links"])
      if (link.string() != alias && !link.string().ends_with(':' + alias) && !link.string().ends_with('/' + alias))
        kept.append(link);
    put_within(settings, "HostConfig", "Links", std::move(kept));
    own.settings.text = settings.text();
    return {};
  };
  return request.engine.containers->update(BERTH_TRY(request.engine.containers->find(std::string(name))).id, edit);
}

Result<> remove_container(const Request& request) {
  if (request.flag("link")) return request.acknowledge(remove_link(request));
  return request.acknowledge(request.engine.containers->remove(request.http, BERTH_TRY(request.container()).id,
                                                               request.flag("force"), request.flag("v")));
}

}  // namespace

Routes container_routes() {
  return {{"POST", "/containers/create", create_container},
          {"GET", "/containers/*/json", inspect_container, Reach::viewer},
          {"POST", "/containers/*/start", start_container},
          {"POST", "/containers/*/stop", stop_container},
          {"POST", "/containers/*/restart", restart_container},
          {"POST", "/containers/*/kill", kill_container},
          {"POST", "/containers/*/pause", pause_container<true>},
          {"POST", "/containers/*/unpause", pause_container<false>},
          {"POST", "/containers/*/wait", wait_for_container},
          {"POST", "/containers/*/rename", rename_container},
          {"POST", "/containers/*/update", update_container},
          {"DELETE", "/containers/*", remove_container}};
}

}  // namespace berth::api::docker
