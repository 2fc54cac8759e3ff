#include "plugins/docker/events.hpp"

namespace berth::docker {

using namespace std::chrono_literals;

void relay_events(const Host& host, Engine& engine, const Owner& owner, const Deadline& until,
                  const std::function<void(const std::string&)>& created) {
  const Ask ask{
      "GET",
      "/events",
      {{"filters",
        filters({{"type", {"container"}}, {"event", {"create", "die"}}, {"label", {owner.label_filter()}}})}}};
  const auto relay = [&](const Json& event) {
    // API 1.52 has no `status` or `id` beside this.
    const Json& attributes = event["Actor"]["Attributes"];
    const std::string id = owner.instance_of(attributes, attributes["name"].string());
    if (event["Action"].string() == "create") {
      created(id);
    } else if (!id.empty()) {
      (void)host.call(services::changed, {id});
    }
    return Result<>();
  };
  for (auto pause = 0ms; until.pause(pause); pause = std::clamp(pause * 2, 100ms, 2000ms)) {
    const auto opened = Deadline::Clock::now();
    const Deadline soon = Deadline::in(10s, until.cancel_fd);
    const auto answer = engine.negotiate(soon) ? engine.open(ask, soon) : Error{};
    if (!answer) continue;
    answer->connection->set_deadline(until);
    (void)host.call(services::changed, {});  // For what happened while nobody listened.
    created({});
    const auto ended = read_json_lines(*answer->body, relay);
    if (!ended && ended.error().status == Status::cancelled) return;
    (void)host.call(services::changed, {});
    if (Deadline::Clock::now() - opened > 2s) pause = 0ms;
  }
}

}  // namespace berth::docker
