#include "core/backends/dispatcher.hpp"

#include "core/model/syntax/units.hpp"

namespace berth::backends {
namespace {

using namespace std::chrono_literals;

/// How long past its deadline a call may take to notice, before its plugin counts as hung.
constexpr auto overdue_grace = 2s;

bool ends_instance(std::string_view operation) {
  return operation == operations::stop.name || operation == operations::destroy.name;
}

bool is_transfer(std::string_view operation, const Json& request) {
  return operation == operations::volume_import.name || operation == operations::volume_export.name ||
         (operation == operations::prepare.name && request["pull"].boolean());
}

}  // namespace

void Dispatcher::call(const std::string& operation, const std::string& key, Result<Json> request,
                      std::chrono::milliseconds time, Done done) {
  if (!request) return loop_.post([done = std::move(done), error = request.error()] { done(error); });
  if (operation == operations::exec.name && held_execs_.contains(key)) {
    held_execs_[key].emplace_back([=, this] { call(operation, key, request, time, done); });
    return;
  }
  if (ends_instance(operation) && lines_.contains(key)) {
    for (const Call& earlier : std::deque(lines_[key])) {
      if (!ends_instance(earlier->operation)) abandon(earlier, fail(Status::cancelled, "the instance was stopped"));
    }
  }
  const auto call =
      std::make_shared<Pending>(Pending{operation, key, request.take(), Deadline::in(time), std::move(done)});
  call->is_transfer = is_transfer(operation, call->request);
  call->timer = loop_.after(time, [this, time, weak = std::weak_ptr(call)] {
    const Call late = weak.lock();
    abandon(late, fail(Status::timed_out, "the backend did not answer ", late->operation, " in ",
                       format_duration(time.count())));
    if (late->cancel) watch_overdue(late);
    start_ready();  // The next in its line may be for the other lane.
  });
  std::deque<Call>& line = lines_[key];
  line.push_back(call);
  if (line.size() == 1) lane_of(call).ready.push_back(call);
  start_ready();
}

void Dispatcher::release_execs(const std::string& id) {
  const auto held = held_execs_.extract(id);
  if (!held) return;
  for (const auto& exec : held.mapped()) exec();
}

void Dispatcher::watch_overdue(const Call& call) {
  call->timer = loop_.after(overdue_grace, [this, weak = std::weak_ptr(call)] {
    plugin_->give_up();
    watch_overdue(weak.lock());
  });
}

void Dispatcher::abandon(const Call& call, const Error& why) {
  if (call->done) loop_.post([done = std::exchange(call->done, nullptr), why] { done(why); });
  if (call->cancel) {
    call->cancel->raise();
  } else {
    std::erase(lane_of(call).ready, call);
    retire(call);
  }
}

void Dispatcher::start_ready() {
  for (Lane* lane : {&calls_, &transfers_}) {
    while (lane->running < lane->width && !lane->ready.empty()) {
      const Call call = lane->ready.front();
      lane->ready.pop_front();
      run(call);
    }
  }
}

void Dispatcher::run(const Call& call) {
  auto cancel = Flag::create();
  if (!cancel) return abandon(call, cancel.error());
  call->cancel = cancel.take();
  call->deadline.cancel_fd = call->cancel->fd();
  ++lane_of(call).running;
  workers_.submit([this, call] {
    // Moved out, so that the request's descriptors are closed by the time the caller hears.
    auto reply = plugin_->call(call->operation, std::exchange(call->request, {}), call->deadline);
    loop_.post([this, call, reply = std::move(reply)]() mutable {
      --lane_of(call).running;
      retire(call);
      start_ready();
      if (call->done) std::exchange(call->done, nullptr)(std::move(reply));
    });
  });
}

void Dispatcher::retire(const Call& call) {
  call->timer.reset();
  std::deque<Call>& line = lines_.at(call->key);
  const bool was_first = line.front() == call;
  std::erase(line, call);
  if (line.empty()) {
    lines_.erase(call->key);
  } else if (was_first) {
    lane_of(line.front()).ready.push_back(line.front());
  }
}

void Dispatcher::close(const Deadline& deadline) {
  for (const auto& [key, line] : lines_) {
    if (line.front()->cancel) line.front()->cancel->raise();
  }
  while (workers_.load() > 0 && deadline.pause(1ms)) continue;
  if (workers_.load() > 0) return plugin_->give_up();
  workers_.submit([this] { plugin_.reset(); });
  while (workers_.load() > 0 && deadline.pause(1ms)) continue;
}

}  // namespace berth::backends
