// SPDX-License-Identifier: Apache-2.0
#include "core/base/events.hpp"

#include "core/base/clock.hpp"

namespace berth {

Result<std::shared_ptr<Events::Listener>> Events::listen(std::string project) {
  const Flag ready = BERTH_TRY(Flag::create());
  auto listener = std::make_shared<Listener>(Listener{std::move(project), ready});
  const std::lock_guard lock(mutex_);
  listeners_.push_back(listener);
  return listener;
}

Result<std::string> Events::take(Listener& listener) {
  const std::lock_guard lock(mutex_);
  if (listener.overrun) return fail(Status::failed, "events were not read quickly enough, and some were lost");
  listener.ready.lower();
  return std::exchange(listener.lines, {});
}

void Events::emit(std::string_view type, const std::string& project, const Json& details) {
  constexpr size_t max_backlog_bytes = size_t{4} << 20;
  const std::lock_guard lock(mutex_);
  std::erase_if(listeners_, [](const auto& listener) { return listener.expired(); });
  if (listeners_.empty()) return;
  Json event = Json::object({{"time_ms", now_ms()}, {"type", type}, {"project", project}});
  for (const Json& detail : details) event.put(detail.key(), detail);
  const std::string line = event.text() + '\n';
  for (const auto& weak : listeners_) {
    const auto listener = weak.lock();
    if (!listener || (!listener->project.empty() && listener->project != project)) continue;
    listener->overrun = listener->overrun || listener->lines.size() > max_backlog_bytes;
    if (!listener->overrun) listener->lines += line;
    listener->ready.raise();
  }
}

}  // namespace berth
