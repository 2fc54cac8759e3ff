// SPDX-License-Identifier: Apache-2.0
#include "core/backends/dispatcher.hpp"

#include "core/model/syntax/units.hpp"

namespace berth::backends {
namespace {

using namespace std::chrono_literals;

/// How long a call may take to notice its cancellation, before its plugin counts as hung.
constexpr auto overdue_grace = 2s;
/// Short of the deadline of any call that a replacement holds back.
constexpr auto time_to_finish = 4s;
/// More than the other calls of an idle backend use in the time that it takes one to stall.
constexpr auto busy_cpu_time = 50ms;

bool ends_instance(std::string_view operation) {
  return operation == operations::stop.name || operation == operations::destroy.name;
}

bool moves_root_files(std::string_view operation) {
  return operation == operations::root_read.name || operation == operations::root_write.name ||
         operation == operations::root_diff.name;
}

bool is_transfer(std::string_view operation, const Json& request) {
  return moves_root_files(operation) || operation == operations::volume_import.name ||
         operation == operations::volume_export.name ||
         (operation == operations::prepare.name && request["pull"].boolean());
}

/// Whether it takes as long as there is data, and may need no host service meanwhile.
bool works_on_data(std::string_view operation, const Json& request) {
  return operation == operations::volume_remove.name || operation == operations::root_remove.name ||
         operation == operations::volume_import.name || operation == operations::volume_export.name ||
         operation == operations::root_stat.name || operation == operations::root_changes.name ||
         (operation == operations::volume_list.name && request["sizes"].boolean());
}

/// A probe has a short deadline of its own, a pull may be waiting for a registry, and a root's tar for its client.
bool can_stall(std::string_view operation, const Json& request) {
  return operation != operations::probe.name && !moves_root_files(operation) &&
         (operation != operations::prepare.name || !request["pull"].boolean());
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
    const Call late = weak.lock();
    if (!std::exchange(late->overdue, true) && faults.in(late->operation) == nullptr) {
      faults.note(late->operation,
                  fail(Status::timed_out, "the backend hung in ", late->operation, ", and ignored its cancellation")
                      .because(backend_failing));
    }
    if (const auto plugin = late->plugin.lock()) plugin->give_up();
    watch_overdue(late);
    start_ready();
  });
}

// `before` is set if the plugin's use of the processor counts. Elsewhere it may be spinning.
void Dispatcher::watch_progress(const Call& call, Deadline::Clock::time_point last_sign, std::optional<Effort> before) {
  const auto look = [this, weak = std::weak_ptr(call), activity = current_.activity, last_sign, before] {
    const Call slow = weak.lock();
    const auto effort = current_.plugin->effort();
    const bool is_busy =
        effort && (effort->has_children || (before && effort->cpu_time - before->cpu_time >= busy_cpu_time));
    const auto sign = is_busy ? Deadline::Clock::now() : activity->last_sign(slow->key);
    if (sign > last_sign) return watch_progress(slow, sign, before ? effort : before);
    abandon(slow, fail(Status::timed_out, "the backend did not answer ", slow->operation,
                       ", or show any sign of work, in ", format_duration(current_.stall_timeout.count()))
                      .because(backend_failing));
  };
  call->stall_timer = loop_.after(last_sign + current_.stall_timeout - Deadline::Clock::now(), look);
}

void Dispatcher::abandon(const Call& call, const Error& why) {
  if (!call->done) return;
  loop_.post([done = std::exchange(call->done, nullptr), why] { done(why); });
  if (call->cancel) {
    call->cancel->raise();
    call->stall_timer.reset();
    watch_overdue(call);
  } else {
    std::erase(lane_of(call).ready, call);
    retire(call);
  }
}

void Dispatcher::start_ready() {
  if (replacement_) return close_replaced();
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
  call->plugin = current_.plugin;
  current_.activity->begin(call->key, call->operation, call->deadline.at);
  if (current_.stall_timeout > 0ms && can_stall(call->operation, call->request)) {
    const bool on_data = works_on_data(call->operation, call->request);
    const auto effort = on_data ? current_.plugin->effort() : std::nullopt;
    if (effort || !on_data) watch_progress(call, current_.activity->last_sign(call->key), effort);
  }
  workers_.submit([this, call, plugin = current_.plugin, activity = current_.activity]() mutable {
    // Moved out, so that the request's descriptors are closed by the time the caller hears.
    auto reply = std::exchange(plugin, {})->call(call->operation, std::exchange(call->request, {}), call->deadline);
    loop_.post([this, call, activity, reply = std::move(reply)]() mutable {
      activity->end(call->key, static_cast<bool>(reply));
      --lane_of(call).running;
      if (activity == current_.activity) retire(call);
      start_ready();
      if (call->done) std::exchange(call->done, nullptr)(std::move(reply));
    });
  });
}

void Dispatcher::retire(const Call& call) {
  call->timer.reset();
  call->stall_timer.reset();
  std::deque<Call>& line = lines_.at(call->key);
  const bool was_first = line.front() == call;
  std::erase(line, call);
  if (line.empty()) {
    lines_.erase(call->key);
  } else if (was_first) {
    lane_of(line.front()).ready.push_back(line.front());
  }
}

const Dispatcher::Pending* Dispatcher::any_in_progress() const {
  for (const auto& [key, line] : lines_) {
    if (line.front()->cancel && !line.front()->overdue) return line.front().get();
  }
  return nullptr;
}

void Dispatcher::replace(WatchedPlugin next, std::function<void(Result<>)> done) {
  const auto give_way = [this] {
    const Pending* call = any_in_progress();
    end_replacement(fail(Status::conflict, "the backend is busy with ", call != nullptr ? call->operation : "a call",
                         "; try again later"));
  };
  replacement_ = {std::move(next), std::move(done), loop_.after(time_to_finish, give_way)};
  close_replaced();
}

// The next is opened only once this has closed, since they share a folder. But a close may hang.
void Dispatcher::close_replaced() {
  if (!replacement_->next.plugin || any_in_progress() != nullptr) return;
  // What has hung in the old one holds nothing up any longer.
  for (const auto& [key, line] : std::map(lines_)) {
    if (line.front()->overdue) retire(line.front());
  }
  WatchedPlugin old = std::exchange(current_, std::exchange(replacement_->next, {}));
  replacement_->timer = loop_.after(time_to_finish, [this] { end_replacement({}); });
  workers_.submit([this, plugin = std::move(old.plugin), waiting = std::weak_ptr(replacement_->timer)]() mutable {
    plugin.reset();
    loop_.post([this, waiting] {
      if (!waiting.expired()) end_replacement({});
    });
  });
}

void Dispatcher::end_replacement(const Result<>& outcome) {
  const auto done = std::move(replacement_->done);
  replacement_.reset();
  if (outcome) faults.clear();
  done(outcome);
  start_ready();
}

void Dispatcher::close(const Deadline& deadline) {
  for (const auto& [key, line] : lines_) {
    if (line.front()->cancel) line.front()->cancel->raise();
  }
  while (workers_.load() > 0 && deadline.pause(1ms)) continue;
  if (workers_.load() > 0) return current_.plugin->give_up();
  workers_.submit([this] { current_.plugin.reset(); });
  while (workers_.load() > 0 && deadline.pause(1ms)) continue;
}

}  // namespace berth::backends
