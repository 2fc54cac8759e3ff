// SPDX-License-Identifier: Apache-2.0
#include "core/runtime/instances.hpp"

#include <csignal>

#include "core/base/log.hpp"
#include "core/model/back_off.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace berth::runtime {
namespace {

using namespace std::chrono_literals;

constexpr auto start_time = 120s;
constexpr auto call_time = 10s;
constexpr auto retry_delay = 500ms;
/// Less than it takes a replica to count as up, so that one which has ended cannot pass for that.
constexpr auto slow_listing_time = 200ms;
constexpr Cause slow_answer{"slow_answer"};
/// Long enough to kill a runner that has hung, and to ask the next.
constexpr std::chrono::milliseconds time_to_recover = 3s;
/// For a backend that is away, such as an engine that is being restarted.
constexpr std::chrono::milliseconds longest_absence = 2min;
/// The same, once somebody is waiting for the instance to stop.
constexpr std::chrono::milliseconds longest_absence_in_a_stop = 8s;

/// Events are only hints, so even a backend that sends them is listed now and then.
std::chrono::milliseconds sweep_interval(const Manifest& manifest) {
  return contains(manifest.services, "keeper") || contains(manifest.services, "events") ? 10s : 100ms;
}

}  // namespace

Instances::Instances(EventLoop& loop, backends::Registry& registry, store::Store& store, network::Network& network,
                     images::Images& images, std::string log_root)
    : loop_(loop),
      registry_(registry),
      store_(store),
      network_(network),
      images_(images),
      log_root_(std::move(log_root)) {
  registry.on_changed([this](const std::string& backend, const std::string& id) {
    if (!id.empty()) return refresh(id);
    for (auto& [known, instance] : tracked_) {
      if (instance.backend != nullptr || instance.record.backend != backend) continue;
      connect(instance);  // Its backend has been added.
      instance.awaits_removal ? remove(known) : refresh(known);
    }
    schedule_sweep(backend, 100ms);  // Not at once, or a plugin that crashes in `list` would spin.
  });
  registry.on_message(std::bind_front(&Instances::pass_on_message, this));
}

void Instances::pass_on_message(const std::string& backend, const MessageRequest& said) {
  Tracked* instance = find(said.id);
  if (instance == nullptr || instance->record.backend != backend) return;
  instance->message = said.message.empty() ? "" : cat("backend ", backend, ": ", said.message);
  if (instance->message_due) return;
  // Not each at once, since a controller stores every change that it hears of.
  instance->message_due = loop_.after(200ms, [this, id = said.id] {
    Tracked& told = tracked_.at(id);
    told.message_due.reset();
    if (told.stage < Stage::ended && told.observer.message) told.observer.message(told.message);
  });
}

Instances::Tracked* Instances::find(const std::string& id) {
  const auto found = tracked_.find(id);
  return found != tracked_.end() ? &found->second : nullptr;
}

Instances::Tracked& Instances::track(const InstanceRecord& record, Observer observer) {
  Tracked& instance = tracked_[record.id] = {record, nullptr, std::move(observer)};
  instance.image = images_.lease(record.image_digest);
  connect(instance);
  return instance;
}

void Instances::connect(Tracked& instance) {
  const InstanceRecord& record = instance.record;
  instance.backend = registry_.find(record.backend);
  if (instance.backend == nullptr) return;
  if (!sweeps_.contains(record.backend)) schedule_sweep(record.backend, sweep_interval(instance.backend->manifest));
  if (contains(registry_.status_of(*instance.backend).operations, operations::logs.name)) {
    instance.log = std::make_shared<LogMirror>(loop_, *instance.backend->dispatcher, record.id,
                                               cat(log_root_, '/', record.id), record.log_limit.value_or(LogLimit{}));
  }
}

void Instances::raise_doubt(Tracked& instance, const Error& why, Time asked) {
  const auto tell = [&instance](bool lasting) {
    const std::string reason = cat("backend ", instance.record.backend, ": ", instance.doubt->why.message);
    if (instance.observer.doubt) instance.observer.doubt(reason, lasting);
  };
  const auto stall = instance.backend->dispatcher->stall_timeout();
  const auto absence = !is_outage(why) ? 0ms
                       : instance.kill ? longest_absence_in_a_stop
                       : stall > 0ms   ? stall
                                       : longest_absence;
  const Time now = Deadline::Clock::now();
  const Time lasting_from = std::max(asked + absence, now) + time_to_recover;
  const bool is_new = !instance.doubt || (instance.doubt->why.is(slow_answer) && !why.is(slow_answer));
  if (!instance.doubt) instance.doubt = {why};
  if (is_new) instance.doubt->why = why;
  if (lasting_from < instance.doubt->lasting_from) {
    instance.doubt->lasting_from = lasting_from;
    instance.doubt->timer = loop_.after(lasting_from - now, [tell] { tell(true); });
  }
  if (is_new) tell(instance.doubt->lasting_from < now);
}

void Instances::clear_doubt(Tracked& instance) {
  if (std::exchange(instance.doubt, std::nullopt) && instance.observer.doubt) instance.observer.doubt({}, false);
}

void Instances::start(const InstanceRecord& record, const StartRequest& request, Observer observer) {
  Tracked& tracked = track(record, std::move(observer));
  tracked.stage = Stage::starting;
  tracked.has_streams = request.streams.has_value();
  const std::string& id = record.id;
  const Time asked = Deadline::Clock::now();
  tracked.backend->dispatcher->call(operations::start, id, request, start_time, [this, id, asked](const auto& reply) {
    Tracked* instance = find(id);
    if (instance == nullptr || instance->stage != Stage::starting) return;
    instance->stage = Stage::in_doubt;
    if (!reply) instance->start_error = cat("backend ", instance->record.backend, ": ", reply.error().message);
    if (!reply && is_outage(reply.error())) instance->outage = reply.error();
    if (!reply && is_backend_fault(reply.error())) raise_doubt(*instance, reply.error(), asked);
    const bool must_list = !reply || instance->stale;
    // First, since only the listing of a live instance is doubted for being slow.
    if (reply) mark_alive(*instance, {reply->address, reply->ports});
    if (must_list) refresh(id);
  });
}

void Instances::adopt(const InstanceRecord& record, Observer observer, bool stays_paused) {
  if (const auto address = Address::parse(record.address)) network_.reserve(record.id, *address);
  Tracked& instance = track(record, std::move(observer));
  instance.may_be_paused = !record.volumes.empty() && !stays_paused;
  if (instance.backend == nullptr)
    log::warning("instance ", record.id, " is left alone: its backend, ", record.backend, ", is not loaded");
  refresh(record.id);
}

store::Change Instances::amend(const std::string& id, const std::function<void(InstanceRecord&)>& edit) {
  InstanceRecord& record = tracked_.at(id).record;
  edit(record);
  return store::Change::put(id, record);
}

void Instances::mark_alive(Tracked& instance, const NetworkStatus& where) {
  if (!instance.unstoppable) clear_doubt(instance);
  if (std::exchange(instance.stage, Stage::alive) == Stage::alive) return;
  instance.alive_since = Deadline::Clock::now();
  // The backend ends such a pause itself, unless all of berth's processes were killed together.
  if (std::exchange(instance.may_be_paused, false) &&
      contains(registry_.status_of(*instance.backend).operations, operations::unpause.name)) {
    const std::string& id = instance.record.id;
    instance.backend->dispatcher->call(operations::unpause, id, {id}, call_time, [id](const auto& reply) {
      if (reply && reply->was_paused) log::warning("instance ", id, " was left paused, and now runs again");
    });
  }
  if (!std::exchange(instance.record.started, true))
    store_.write_lazily({store::Change::put(instance.record.id, instance.record)});
  if (instance.observer.running) instance.observer.running(where);
}

void Instances::refresh(const std::string& id) {
  Tracked* tracked = find(id);
  if (tracked == nullptr || tracked->backend == nullptr || tracked->stage >= Stage::ended) return;
  tracked->stale = tracked->listing || tracked->stage == Stage::starting;
  if (tracked->stale) return;
  tracked->listing = true;
  const Time asked = Deadline::Clock::now();
  if (tracked->stage == Stage::alive) {
    const auto age = std::chrono::ceil<std::chrono::milliseconds>(asked - tracked->alive_since);
    const auto patience =
        age < tracked->observer.probation ? std::max(slow_listing_time - age, 0ms) : slow_listing_time;
    tracked->slow_listing = loop_.after(patience, [this, tracked, asked] {
      raise_doubt(*tracked, fail(Status::unavailable, "the backend has yet to answer list").because(slow_answer),
                  asked);
    });
  }
  // Under the instance's own key, so that it waits for a start that has timed out but is still going on.
  tracked->backend->dispatcher->call(operations::list, id, {{id}}, call_time, [this, id, asked](const auto& listing) {
    Tracked* instance = find(id);
    if (instance != nullptr) instance->slow_listing.reset();
    if (instance == nullptr || instance->stage >= Stage::ended) return;
    instance->listing = false;
    const bool again = instance->stale;
    observe(*instance, listing, asked);
    if (again) refresh(id);
  });
}

void Instances::observe(Tracked& instance, const Result<ListReply>& listing, Time asked) {
  const std::string id = instance.record.id;
  const ListedInstance* listed = nullptr;
  for (size_t i = 0; listing && i < listing->instances.size(); ++i) {
    if (listing->instances[i].id == id) listed = &listing->instances[i];
  }
  if (!listing) log::debug("cannot list instance ", id, ": ", listing.error().message);
  Observation seen = interpret(instance.record, listed, listing && listing->complete, instance.start_error, boot_id());
  switch (seen.kind) {
    case Observation::Kind::half_started: send_signal(id, SIGKILL); [[fallthrough]];
    case Observation::Kind::unknown:
      // A listing that a stop cancelled is no sign of trouble.
      if (!listing && listing.error().status == Status::cancelled) break;
      raise_doubt(instance,
                  !listing            ? listing.error()
                  : listed != nullptr ? fail(Status::unavailable, "the instance's start never finished")
                                      : fail(Status::unavailable, "the backend's list is incomplete"),
                  asked);
      if (std::exchange(instance.stage, Stage::in_doubt) == Stage::alive && instance.observer.unknown)
        instance.observer.unknown();
      break;
    case Observation::Kind::alive:
      // One whose start has just failed is most likely on its way out, so it is believed only at a second look.
      if (instance.start_error.empty() || std::exchange(instance.seen_alive, true))
        return mark_alive(instance, {listed->address, listed->ports});
      break;
    case Observation::Kind::ended:
      instance.stage = Stage::ended;
      instance.kill.reset();
      clear_doubt(instance);
      if (seen.exit.time_ms == 0) seen.exit.time_ms = now_ms();
      if (!seen.exit.started) instance.log.reset();
      return report_end(id, seen.exit);
  }
  // Each try may cost a runner.
  const bool is_hopeless = !listing && listing.error().is(backend_failing) && instance.doubt &&
                           instance.doubt->lasting_from < Deadline::Clock::now();
  instance.retry = loop_.after(is_hopeless ? 10 * retry_delay : retry_delay, [this, id] { refresh(id); });
}

void Instances::report_end(const std::string& id, const ExitRecord& exit) {
  Tracked* instance = find(id);
  if (instance == nullptr || instance->stage != Stage::ended || !instance->observer.ended) return;
  if (!instance->log) return instance->observer.ended(exit);
  instance->log->catch_up([this, id, exit, asked = Deadline::Clock::now()](const Result<>& copied) {
    Tracked* still = find(id);
    if (still == nullptr || still->stage != Stage::ended) return;
    // The log would go with the instance, so a backend that is away is waited for.
    if (!copied && !copied.error().is(backend_failing) &&
        (is_outage(copied.error()) || copied.error().status == Status::cancelled)) {
      raise_doubt(*still, copied.error(), asked);
      still->retry = loop_.after(retry_delay, [this, id, exit] { report_end(id, exit); });
      return;
    }
    if (!copied) {
      const std::string why = cat("backend ", still->record.backend, ": ", copied.error().message);
      log::warning("cannot keep the log of instance ", id, ": ", why);
      still->log->mark_incomplete(why);
    }
    clear_doubt(*still);
    still->log.reset();
    report_end(id, exit);
  });
}

std::shared_ptr<LogMirror> Instances::log_mirror(const std::string& id) {
  const Tracked* instance = find(id);
  return instance != nullptr && instance->stage != Stage::removing ? instance->log : nullptr;
}

void Instances::send_signal(const std::string& id, int signal) {
  backends::Dispatcher& backend = *tracked_.at(id).backend->dispatcher;
  // Another stop that hangs would only hold up the listing that shows its end.
  if (Tracked& known = tracked_.at(id);
      known.unstoppable && known.backend->keepers && backend.faults.in(operations::stop.name) != nullptr) {
    registry_.signal_past(*known.backend, {id, signal});
    return;
  }
  const Time asked = Deadline::Clock::now();
  backend.call(operations::stop, id, {id, signal}, call_time, [=, this, &backend](const auto& reply) {
    if (!reply) log::warning("cannot signal instance ", id, ": ", reply.error().message);
    Tracked* instance = find(id);
    if (instance == nullptr || instance->stage >= Stage::ended) return;
    instance->unstoppable = !reply && !contains(std::array{Status::not_found, Status::conflict}, reply.error().status);
    if (instance->unstoppable) raise_doubt(*instance, reply.error(), asked);
    if (instance->unstoppable && (!is_outage(reply.error()) || backend.faults.oldest() != nullptr))
      registry_.signal_past(*instance->backend, {id, signal});
    // One in doubt was in the middle of starting, and no event will say what came of that.
    instance->retry = loop_.after(instance->stage == Stage::alive ? retry_delay : 10ms, [this, id] { refresh(id); });
  });
}

Result<> Instances::stop(const std::string& id, std::optional<int> signal, std::optional<int64_t> grace_ms) {
  Tracked* instance = find(id);
  if (instance == nullptr || instance->stage >= Stage::ended) return {};
  if (instance->backend == nullptr) {
    return fail(Status::unavailable, "the instance's backend, ", instance->record.backend,
                ", is not loaded on this node");
  }
  send_signal(id, signal.value_or(instance->record.stop.signal));
  const std::chrono::milliseconds grace =
      signal == SIGKILL ? call_time : 1ms * grace_ms.value_or(instance->record.stop.grace_ms);
  const Time kill_time = Deadline::Clock::now() + grace;
  if (instance->kill && instance->kill_time <= kill_time) return {};
  instance->kill_time = kill_time;
  instance->kill = loop_.after(grace, [this, id] {
    tracked_.at(id).kill.reset();
    (void)stop(id, SIGKILL);
  });
  if (instance->doubt) raise_doubt(*instance, instance->doubt->why, Deadline::Clock::now());
  return {};
}

void Instances::remove(const std::string& id) {
  Tracked* instance = find(id);
  if (instance == nullptr) return;
  instance->awaits_removal = true;
  if (instance->backend == nullptr) return;
  instance->stage = Stage::removing;
  instance->kill.reset();
  instance->doubt.reset();
  instance->slow_listing.reset();
  instance->backend->dispatcher->call(operations::destroy, id, {id}, destroy_time, [this, id](const auto& reply) {
    Tracked* still = find(id);
    if (still == nullptr) return;
    if (!reply) {
      still->destroy_error = reply.error();
      log::warning("cannot destroy instance ", id, ", and will try again: ", reply.error().message);
      still->retry = loop_.after(10 * retry_delay, [this, id] { remove(id); });
      return;
    }
    store_.write_lazily({store::Change::erase<InstanceRecord>(id)});
    network_.release(id);
    removed_(tracked_.extract(id).mapped().record);
  });
}

std::vector<const InstanceRecord*> Instances::unended() const {
  std::vector<const InstanceRecord*> records;
  for (const auto& [id, instance] : tracked_) {
    if (instance.stage < Stage::ended) records.push_back(&instance.record);
  }
  return records;
}

bool Instances::any_of_container(const std::string& container) const {
  return std::ranges::any_of(tracked_, [&](const auto& it) { return it.second.record.container == container; });
}

std::set<std::string> Instances::backends_in_use() const {
  std::set<std::string> names;
  for (const auto& [id, instance] : tracked_) names.insert(instance.record.backend);
  return names;
}

std::set<std::string> Instances::backends_with_streams() const {
  std::set<std::string> names;
  for (const auto& [id, instance] : tracked_) {
    if (instance.has_streams && !instance.backend->keepers) names.insert(instance.record.backend);
  }
  return names;
}

Result<bool> Instances::is_going(const std::string& id) const {
  const auto found = tracked_.find(id);
  if (found == tracked_.end() || found->second.backend == nullptr) return false;
  const Tracked& instance = found->second;
  const std::optional<Error>& failure = instance.destroy_error;
  const auto give_up = [&instance](const Error& why) {
    return fail(Status::unavailable, "backend ", instance.record.backend, ": ", why.message, "; the node keeps trying");
  };
  if (failure && failure->is(backend_failing)) return give_up(*failure);
  if (instance.doubt && instance.doubt->lasting_from < Deadline::Clock::now()) return give_up(instance.doubt->why);
  return instance.stage >= Stage::ended && instance.backend->dispatcher->stall_timeout() > 0ms &&
         (!failure || is_backend_fault(*failure));
}

size_t Instances::removals() const {
  return std::ranges::count_if(tracked_, [](const auto& it) { return it.second.stage >= Stage::ended; });
}

void Instances::schedule_sweep(const std::string& backend, std::chrono::milliseconds delay) {
  sweeps_[backend] = loop_.after(delay, [this, backend] { sweep(backend); });
}

// One listing for the whole backend. It may be older than a start that has just ended, so it only decides which
// instances to ask about.
void Instances::sweep(const std::string& name) {
  const auto is_ours = [name](const auto& entry) { return entry.second.record.backend == name; };
  if (std::ranges::none_of(tracked_, is_ours)) return (void)sweeps_.erase(name);
  backends::LoadedBackend* backend = registry_.find(name);
  backend->dispatcher->call(operations::list, " list", {}, call_time, [=, this](const Result<ListReply>& listing) {
    schedule_sweep(name, listing ? sweep_interval(backend->manifest) : retry_delay);
    std::set<std::string_view> running;
    for (size_t i = 0; listing && i < listing->instances.size(); ++i) {
      if (listing->instances[i].state != Phase::exited) running.insert(listing->instances[i].id);
    }
    for (const auto& entry : tracked_) {
      if (is_ours(entry) && entry.second.stage == Stage::alive && !running.contains(entry.first)) refresh(entry.first);
    }
  });
}

}  // namespace berth::runtime
