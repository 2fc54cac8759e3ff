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
    schedule_sweep(backend, 100ms);  // Not at once, or a plugin that crashes in `list` would spin.
  });
}

Instances::Tracked* Instances::find(const std::string& id) {
  const auto found = tracked_.find(id);
  return found != tracked_.end() ? &found->second : nullptr;
}

Instances::Tracked& Instances::track(const InstanceRecord& record, Observer observer) {
  Tracked& instance = tracked_[record.id] = {record, registry_.find(record.backend), std::move(observer)};
  instance.image = images_.lease(record.image_digest);
  if (instance.backend == nullptr) return instance;
  if (!sweeps_.contains(record.backend)) schedule_sweep(record.backend, sweep_interval(instance.backend->manifest));
  if (contains(registry_.status_of(*instance.backend).operations, operations::logs.name)) {
    instance.log = std::make_shared<LogMirror>(loop_, *instance.backend->dispatcher, record.id,
                                               cat(log_root_, '/', record.id), record.log_limit.value_or(LogLimit{}));
  }
  return instance;
}

void Instances::start(const InstanceRecord& record, const StartRequest& request, Observer observer) {
  Tracked& tracked = track(record, std::move(observer));
  tracked.stage = Stage::starting;
  const std::string& id = record.id;
  tracked.backend->dispatcher->call(operations::start, id, request, start_time, [this, id](const auto& reply) {
    Tracked* instance = find(id);
    if (instance == nullptr || instance->stage != Stage::starting) return;
    instance->stage = Stage::in_doubt;
    if (!reply) instance->start_error = reply.error().message;
    instance->met_outage = !reply && is_outage(reply.error());
    if (!reply || instance->stale) refresh(id);
    if (reply) mark_alive(*instance, {reply->address, reply->ports});
  });
}

void Instances::adopt(const InstanceRecord& record, Observer observer) {
  if (const auto address = Address::parse(record.address)) network_.reserve(record.id, *address);
  Tracked& instance = track(record, std::move(observer));
  instance.may_be_paused = !record.volumes.empty();
  if (instance.backend == nullptr)
    log::warning("instance ", record.id, " is left alone: its backend, ", record.backend, ", is not loaded");
  refresh(record.id);
}

void Instances::mark_alive(Tracked& instance, const NetworkStatus& where) {
  if (std::exchange(instance.stage, Stage::alive) == Stage::alive) return;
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
  // Under the instance's own key, so that it waits for a start that has timed out but is still going on.
  tracked->backend->dispatcher->call(operations::list, id, {{id}}, call_time, [this, id](const auto& listing) {
    Tracked* instance = find(id);
    if (instance == nullptr || instance->stage >= Stage::ended) return;
    instance->listing = false;
    const bool again = instance->stale;
    observe(*instance, listing);
    if (again) refresh(id);
  });
}

void Instances::observe(Tracked& instance, const Result<ListReply>& listing) {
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
      if ((listing || listing.error().status != Status::cancelled) &&
          std::exchange(instance.stage, Stage::in_doubt) == Stage::alive && instance.observer.unknown)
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
      if (seen.exit.time_ms == 0) seen.exit.time_ms = now_ms();
      if (!seen.exit.started) instance.log.reset();
      return report_end(id, seen.exit);
  }
  instance.retry = loop_.after(retry_delay, [this, id] { refresh(id); });
}

void Instances::report_end(const std::string& id, const ExitRecord& exit) {
  Tracked* instance = find(id);
  if (instance == nullptr || instance->stage != Stage::ended || !instance->observer.ended) return;
  if (!instance->log) return instance->observer.ended(exit);
  instance->log->catch_up([this, id, exit](const Result<>& copied) {
    Tracked* still = find(id);
    if (still == nullptr || still->stage != Stage::ended) return;
    // The log would go with the instance, so a backend that is away is waited for.
    if (!copied && (is_outage(copied.error()) || copied.error().status == Status::cancelled)) {
      still->retry = loop_.after(retry_delay, [this, id, exit] { report_end(id, exit); });
      return;
    }
    if (!copied) log::warning("cannot keep the log of instance ", id, ": ", copied.error().message);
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
  backend.call(operations::stop, id, {id, signal}, call_time, [this, id](const auto& reply) {
    if (!reply) log::warning("cannot signal instance ", id, ": ", reply.error().message);
    Tracked* instance = find(id);
    if (instance == nullptr || instance->stage >= Stage::ended) return;
    // One in doubt was in the middle of starting, and no event will say what came of that.
    instance->retry = loop_.after(instance->stage == Stage::alive ? retry_delay : 10ms, [this, id] { refresh(id); });
  });
}

Result<> Instances::stop(const std::string& id, std::optional<int> signal) {
  Tracked* instance = find(id);
  if (instance == nullptr || instance->stage >= Stage::ended) return {};
  if (instance->backend == nullptr) {
    return fail(Status::unavailable, "the instance's backend, ", instance->record.backend,
                ", is not loaded on this node");
  }
  send_signal(id, signal.value_or(instance->record.stop.signal));
  if (instance->kill) return {};
  const std::chrono::milliseconds grace = signal == SIGKILL ? call_time : 1ms * instance->record.stop.grace_ms;
  instance->kill = loop_.after(grace, [this, id] {
    tracked_.at(id).kill.reset();
    (void)stop(id, SIGKILL);
  });
  return {};
}

void Instances::remove(const std::string& id) {
  Tracked* instance = find(id);
  if (instance == nullptr || instance->backend == nullptr) return;
  instance->stage = Stage::removing;
  instance->kill.reset();
  instance->backend->dispatcher->call(operations::destroy, id, {id}, destroy_time, [this, id](const auto& reply) {
    Tracked* still = find(id);
    if (still == nullptr) return;
    if (!reply) {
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
