// SPDX-License-Identifier: Apache-2.0
#include "core/api/docker/routes.hpp"
#include "core/api/docker/times.hpp"
#include "core/base/clock.hpp"

namespace berth::api::docker {
namespace {

std::string attribute_of(const ResourceEvent& event, const std::string& name) {
  return event.attributes.contains(name) ? event.attributes.at(name) : "";
}

bool event_passes(const ResourceEvent& event, const Filters& filters) {
  const std::string name = attribute_of(event, "name");
  for (const char* type : {"container", "network", "volume"}) {
    const auto is_it = [&](const std::string& text) {
      return event.type == type && (event.id.starts_with(text) || name == text);
    };
    if (!filters.passes(type, is_it)) return false;
  }
  for (const char* absent : {"daemon", "plugin", "node", "service", "secret", "config"}) {
    if (filters.has(absent)) return false;
  }
  const std::string image = event.type == "image" ? name : attribute_of(event, "image");
  const auto is_its_image = [&](const std::string& text) {
    return text == image || image.starts_with(text + ':') || (event.type == "image" && text == event.id);
  };
  // Such as `health_status: healthy`.
  const auto is_its_action = [&event](const std::string& text) {
    return text == event.action || text == cut(event.action, ':').first;
  };
  return filters.passes_exactly("type", event.type) && filters.passes_exactly("scope", "local") &&
         filters.passes("event", is_its_action) && filters.passes("image", is_its_image) &&
         filters.passes_labels(event.attributes);
}

Json event_shown(const ResourceEvent& event) {
  Json shown = Json::object({{"Type", event.type},
                             {"Action", event.action},
                             {"Actor", Json::object({{"ID", event.id}, {"Attributes", to_json(event.attributes)}})},
                             {"scope", "local"},
                             {"time", event.time_ns / ns_per_second},
                             {"timeNano", event.time_ns}});
  if (event.type != "container" && event.type != "image") return shown;
  shown.put("status", event.action);
  shown.put("id", event.id);
  if (event.attributes.contains("image")) shown.put("from", event.attributes.at("image"));
  return shown;
}

Result<> send_events(const Request& request) {
  const Filters filters = BERTH_TRY(request.filters(
      words("config container daemon event image label network node plugin scope secret service type volume")));
  auto since = BERTH_TRY(request.moment_ns("since"));
  const auto until = BERTH_TRY(request.moment_ns("until"));
  if (since && until && *since > *until) return invalid("`since` cannot be after `until`");
  if (!since && (until || request.parameter("since") == "0")) since = 0;
  ResourceEvents& events = request.engine.events.resources;
  const auto listener = BERTH_TRY(events.listen({}, since));
  BERTH_TRY(request.http.begin_stream("application/json"));
  for (;;) {
    const int64_t left_ms = until ? (*until - now_ns()) / ns_per_ms + 1 : INT_MAX;
    for (const auto& event : BERTH_TRY(events.take(*listener))) {
      if (event->time_ns <= until.value_or(INT64_MAX) && event_passes(*event, filters))
        BERTH_TRY(request.send_line(event_shown(*event)));
    }
    if (left_ms <= 0) return request.end_stream();
    std::array<pollfd, 2> watched{{{listener->ready.fd(), POLLIN, 0}, {request.http.connection.fd(), 0, 0}}};
    ::poll(watched.data(), watched.size(), static_cast<int>(std::min<int64_t>(left_ms, INT_MAX)));
    if (watched[1].revents != 0) return engine::Client::gone();
  }
}

}  // namespace

Routes event_routes() { return {{"GET", "/events", send_events, Reach::viewer}}; }

}  // namespace berth::api::docker
