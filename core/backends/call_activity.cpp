// SPDX-License-Identifier: Apache-2.0
#include "core/backends/call_activity.hpp"

namespace berth::backends {

NamedCall CallActivity::watch(NamedCall services) {
  return [self = shared_from_this(), services = std::move(services)](const std::string& name, const Json& request,
                                                                     const Deadline& deadline) {
    self->note_service(request["id"].string(), deadline.at, 1);
    auto reply = services(name, request, deadline);
    self->note_service(request["id"].string(), deadline.at, -1);
    return reply;
  };
}

void CallActivity::note_service(const std::string& id, Time deadline, int change) {
  const std::lock_guard lock(mutex_);
  for (auto& [key, call] : calls_) {
    if (key != id && call.deadline != deadline) continue;
    call.services = std::max(call.services + change, 0);
    call.last_sign = Deadline::Clock::now();
  }
}

void CallActivity::begin(const std::string& key, const std::string& operation, Time deadline) {
  const Time now = Deadline::Clock::now();
  const std::lock_guard lock(mutex_);
  calls_[key] = {operation, deadline, now, now};
}

void CallActivity::end(const std::string& key, bool answered) {
  constexpr std::chrono::seconds same_crowd{1};
  const std::lock_guard lock(mutex_);
  const Call ended = calls_.extract(key).mapped();
  for (auto& [other, call] : calls_) {
    if (answered && call.operation == ended.operation && ended.began < call.began + same_crowd)
      call.last_sign = Deadline::Clock::now();
  }
}

std::shared_ptr<void> CallActivity::vouch_for(const std::string& key) {
  note_service(key, {}, 1);
  return {nullptr, [self = shared_from_this(), key](void* /*nothing*/) { self->note_service(key, {}, -1); }};
}

CallActivity::Time CallActivity::last_sign(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  const Call& call = calls_.at(key);
  return call.services > 0 ? Deadline::Clock::now() : call.last_sign;
}

}  // namespace berth::backends
