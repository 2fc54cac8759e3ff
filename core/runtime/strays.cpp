// SPDX-License-Identifier: Apache-2.0
#include "core/runtime/strays.hpp"

#include <csignal>

#include "core/base/log.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::runtime {
namespace {

using namespace std::chrono_literals;

constexpr auto survey_time = 30s;
constexpr auto between_surveys = 2s;
/// A stray's own stop signal and grace period are not on record, so it gets Docker's defaults.
constexpr auto stray_grace = 10s;

/// Whether the right store, put back, would learn how it ended. A power cut can also bring back the notes of an
/// instance that was destroyed, so those from before the machine started do not count.
bool has_outcome(const ListedInstance& instance) {
  timespec up{};
  ::clock_gettime(CLOCK_BOOTTIME, &up);
  const auto& exit = instance.exit;
  return exit && exit->started && exit->code && (exit->time_ms == 0 || exit->time_ms > now_ms() - up.tv_sec * 1000);
}

}  // namespace

template <class Request>
void Strays::call_for_each(const std::string& backend, const Operation<Request, Nothing>& operation, Strings ids,
                           const Done& done) {
  if (ids.empty()) return done({});
  const std::string id = ids.back();
  ids.pop_back();
  dispatcher_of(backend).call(operation, id, {id}, destroy_time, [=, this](const Result<Nothing>& reply) {
    if (!reply) return done(reply.error().within("cannot remove the stray ", printable(id)));
    log::info("removed the stray ", printable(id), " from backend ", backend);
    call_for_each(backend, operation, ids, done);
  });
}

// An instance is known from before its start until after its destruction. So one that is listed and not known is a
// stray or has just gone, and a second listing tells which.
void Strays::survey(const std::string& backend, const Done& done) {
  const Done finish = [this, backend, done](const Result<>& outcome) {
    Found& found = found_[backend];
    if (!found.running.empty())
      found.next_survey = loop_.after(between_surveys, [this, backend] { survey(backend, [](const Result<>&) {}); });
    done(outcome);
  };
  dispatcher_of(backend).call(operations::list, " strays", {}, survey_time, [=, this](const Result<ListReply>& first) {
    if (!first) return finish(first.error().within("cannot list its instances"));
    Strings unknown;
    for (const ListedInstance& instance : first->instances) {
      if (!instances_.knows(instance.id)) unknown.push_back(instance.id);
    }
    const auto go_on = [=, this, complete = first->complete](const Result<ListReply>& second) {
      if (!second) return finish(second.error().within("cannot list its instances"));
      sort_out(backend, unknown, *second, [=](const Result<>& sorted) {
        finish(sorted && !complete ? fail(Status::unavailable, "gave an incomplete listing") : sorted);
      });
    };
    if (unknown.empty()) return go_on(ListReply{});
    dispatcher_of(backend).call(operations::list, " strays", {unknown}, survey_time, go_on);
  });
}

void Strays::sort_out(const std::string& backend, const Strings& unknown, const ListReply& listing, const Done& done) {
  Strings running;
  Strings ended;
  Strings empty;
  for (const ListedInstance& instance : listing.instances) {
    if (!contains(unknown, instance.id)) continue;
    (instance.state == Phase::running ? running : has_outcome(instance) ? ended : empty).push_back(instance.id);
  }
  containers_.list_unknown_roots(*registry_.find(backend), [=, this](const Result<Strings>& roots) {
    note(backend, running, ended, roots ? *roots : found_[backend].roots);
    call_for_each(backend, operations::destroy, empty, done);
  });
}

void Strays::note(const std::string& backend, Strings running, Strings ended, Strings roots) {
  Found& found = found_[backend];
  found.listed = true;
  if (found.running == running && found.ended == ended && found.roots == roots) return;
  // An address that is held, even a blank one, keeps the network up when the daemon stops.
  for (const std::string& id : found.running) network_.release(id);
  for (const std::string& id : running) network_.reserve(id, {});
  std::tie(found.running, found.ended, found.roots) =
      std::tuple(std::move(running), std::move(ended), std::move(roots));
  if (!removing_ && found.running.size() + found.ended.size() + found.roots.size() > 0) {
    log::warning("backend ", backend, " has strays, which are not on record here and are left alone: running [",
                 printable(join(found.running)), "], ended [", printable(join(found.ended)), "], containers' files [",
                 printable(join(found.roots)), "]; put the right store back, or remove them with `berth nodes sweep`");
  }
  if (!list()) {
    leases_.clear();
  } else if (leases_.empty()) {
    lease_every_image();
  }
  changed_();
}

// Nothing says which layers a stray stands on, and its image may have no name here.
void Strays::lease_every_image() {
  constexpr off_t largest_manifest = 1 << 20;
  const images::Content& content = images_.content();
  if (!content.unpacks()) return;
  for (const std::string& name : list_folder(parent_of(content.blob_path("sha256:x"))).value_or({})) {
    const std::string digest = "sha256:" + name;
    struct stat blob {};
    if (::stat(content.blob_path(digest).c_str(), &blob) == 0 && blob.st_size <= largest_manifest &&
        content.load(digest))
      leases_.push_back(images_.lease(digest));
  }
}

void Strays::clear_start(const InstanceRecord& record, const StartRequest& request, const Done& done) {
  const auto address = Address::parse(record.address);
  if (request.volumes.empty() && request.binds.empty() && !(address && network::is_wired(*address))) return done({});
  const std::string backend = record.backend;
  const Done decide = [this, backend, done](const Result<>& surveyed) {
    if (!found_[backend].listed) return done(surveyed.error().within("backend ", backend));
    for (const auto& [name, found] : found_) {
      if (found.running.empty()) continue;
      return done(
          fail(Status::conflict, "instance ", printable(found.running.front()),
               " is not on record here, and may be using the service's data or address; see `berth nodes sweep`"));
    }
    done({});
  };
  if (found_.contains(backend) && found_.at(backend).listed) return decide({});
  waiting_[backend].push_back(decide);
  if (waiting_[backend].size() > 1) return;
  survey(backend, [this, backend](const Result<>& surveyed) {
    for (const Done& waiter : std::exchange(waiting_[backend], {})) waiter(surveyed);
  });
}

void Strays::remove_all(const std::function<void(Result<size_t>)>& done) {
  if (std::exchange(removing_, true)) return done(fail(Status::conflict, "the strays are being removed already"));
  Strings backends;
  for (const auto& [name, found] : found_) {
    if (found.running.size() + found.ended.size() + found.roots.size() > 0) backends.push_back(name);
  }
  remove_from(std::move(backends), 0, [this, done](Result<size_t> removed) {
    removing_ = false;
    done(std::move(removed));
  });
}

void Strays::remove_from(Strings backends, size_t removed, const std::function<void(Result<size_t>)>& done) {
  if (backends.empty()) return done(removed);
  const std::string backend = backends.back();
  backends.pop_back();
  const Found& found = found_.at(backend);
  Strings ids = found.running;
  ids.insert(ids.end(), found.ended.begin(), found.ended.end());
  const auto then = [backend, done](std::function<void()> next) -> Done {
    return [backend, done, next = std::move(next)](const Result<>& outcome) {
      outcome ? next() : done(outcome.error().within("backend ", backend));
    };
  };
  const size_t total = removed + ids.size() + found.roots.size();
  const Done go_on = then([=, this] { remove_from(backends, total, done); });
  const Done look_again = then([=, this] { survey(backend, go_on); });
  const Done remove_roots =
      then([=, this, roots = found.roots] { call_for_each(backend, operations::root_remove, roots, look_again); });
  // One that does not take the signal is killed as it is destroyed.
  for (const std::string& id : found.running)
    dispatcher_of(backend).call(operations::stop, id, {id, SIGTERM}, survey_time, [](const Result<Nothing>&) {});
  await_ends(backend, Deadline::in(stray_grace),
             then([=, this] { call_for_each(backend, operations::destroy, ids, remove_roots); }));
}

void Strays::await_ends(const std::string& backend, const Deadline& deadline, const Done& done) {
  if (!any_runs_on(backend) || deadline.passed()) return done({});
  pause_ = loop_.after(100ms, [=, this] {
    survey(backend, [=, this](const Result<>& /*surveyed*/) { await_ends(backend, deadline, done); });
  });
}

std::optional<StrayList> Strays::list() const {
  StrayList all;
  for (const auto& [backend, found] : found_) {
    all.instances.insert(all.instances.end(), found.running.begin(), found.running.end());
    all.instances.insert(all.instances.end(), found.ended.begin(), found.ended.end());
    all.roots.insert(all.roots.end(), found.roots.begin(), found.roots.end());
  }
  return all.instances.empty() && all.roots.empty() ? std::nullopt : std::optional(all);
}

bool Strays::has_asked_all() const {
  return std::ranges::all_of(registry_.statuses(),
                             [this](const BackendStatus& it) { return !it.loaded() || found_.contains(it.name); });
}

}  // namespace berth::runtime
