// SPDX-License-Identifier: Apache-2.0
#include "core/base/resource_events.hpp"

#include "core/base/clock.hpp"

namespace berth {
namespace {

constexpr size_t remembered_events = 1024;
constexpr size_t most_unread_events = 65'536;

void offer(ResourceEvents::Listener& listener, const std::shared_ptr<const ResourceEvent>& event) {
  if (!listener.id.empty() && listener.id != event->id) return;
  listener.overrun = listener.overrun || listener.unread.size() >= most_unread_events;
  if (!listener.overrun) listener.unread.push_back(event);
  listener.ready.raise();
}

}  // namespace

Result<std::shared_ptr<ResourceEvents::Listener>> ResourceEvents::listen(std::string id,
                                                                         std::optional<int64_t> since_ns) {
  const Flag ready = BERTH_TRY(Flag::create());
  auto listener = std::make_shared<Listener>(Listener{std::move(id), ready});
  const std::lock_guard lock(mutex_);
  for (size_t index = 0; since_ns && index < latest_.size(); ++index) {
    if (latest_[index]->time_ns >= *since_ns) offer(*listener, latest_[index]);
  }
  listeners_.push_back(listener);
  return listener;
}

Result<ResourceEvents::Batch> ResourceEvents::take(Listener& listener) {
  const std::lock_guard lock(mutex_);
  if (listener.overrun) return fail(Status::failed, "events were not read quickly enough, and some were lost");
  listener.ready.lower();
  return std::exchange(listener.unread, {});
}

void ResourceEvents::emit(ResourceEvent event) {
  const std::lock_guard lock(mutex_);
  event.time_ns = std::max(now_ns(), latest_.empty() ? 0 : latest_.back()->time_ns + 1);
  if (latest_.size() == remembered_events) latest_.pop_front();
  latest_.push_back(std::make_shared<const ResourceEvent>(std::move(event)));
  std::erase_if(listeners_, [this](const std::weak_ptr<Listener>& weak) {
    const auto listener = weak.lock();
    if (listener) offer(*listener, latest_.back());
    return !listener;
  });
}

}  // namespace berth
