#include "core/node/jobs.hpp"

#include "core/log/log.hpp"
#include "core/model/identity.hpp"
#include "support/launch.hpp"
#include "support/text.hpp"

namespace berth {

using namespace std::chrono_literals;

void JobFeed::publish(const Job& job) {
  const std::lock_guard lock(mutex_);
  job_ = job;
  changed_.raise();
}

Job JobFeed::latest() {
  const std::lock_guard lock(mutex_);
  changed_.lower();
  return job_;
}

void Jobs::recover(std::vector<Job> jobs, const std::vector<InstanceRecord>& instances) {
  std::sort(jobs.begin(), jobs.end(), [](const Job& a, const Job& b) { return a.ended_ms < b.ended_ms; });
  for (const Job& job : jobs) entries_[job.id].job = job;
  for (const InstanceRecord& instance : instances) {
    const auto entry = entries_.find(instance.id);
    const bool wanted = entry != entries_.end() && !entry->second.job.ended();
    parts_.instances.adopt(instance, wanted ? observer_of(instance.id) : Instances::Observer{});
    if (!wanted) parts_.instances.remove(instance.id);
  }
  for (const Job& job : jobs) {
    if (job.ended()) {
      add_to_history(job.id);
    } else if (job.ending) {
      (void)parts_.instances.stop(job.instance);
    } else {
      arm_timeout(entries_.at(job.id));
    }
  }
}

void Jobs::submit(JobOrder order, const std::function<void(Result<AcceptedJob>)>& accepted) {
  const WorkloadSpec& spec = order.launch.spec;
  const Job job{.id = order.launch.id,
                .project = order.launch.project,
                .image = spec.image,
                .command = spec.command.value_or(Strings{}),
                .backend = spec.backend,
                .created_ms = now_ms()};
  LaunchOrder launch = std::exchange(order.launch, {});
  plan_launch(parts_, std::move(launch), [=, this](const Result<LaunchPlan>& plan) {
    if (plan) return record_and_start(job, *plan, order, accepted);
    // A client answers a missing image by pulling it and asking again, which is still one job.
    if (plan.error().status != Status::not_found) refuse(job, plan.error());
    accepted(plan.error());
  });
}

void Jobs::refuse(Job job, const Error& why) {
  job.outcome = Outcome::refused;
  job.reason = why.message;
  job.exit_code = exit_launch_failed;
  job.ended_ms = now_ms();
  parts_.store.write_lazily({Change::put(job.id, job)});
  entries_[job.id].job = job;
  add_to_history(job.id);
}

void Jobs::record_and_start(Job job, const LaunchPlan& plan, const JobOrder& order,
                            const std::function<void(Result<AcceptedJob>)>& accepted) {
  job.backend = plan.record.backend;
  job.instance = plan.record.id;
  job.command = plan.request.argv;
  if (order.timeout_ms > 0) job.deadline_ms = now_ms() + order.timeout_ms;
  parts_.write({Change::put(job.id, job), Change::put(plan.record.id, plan.record)},
               [=, this](const Result<>& written) {
                 if (!written) {
                   parts_.network.release(plan.record.id);
                   return accepted(written.error());
                 }
                 Entry& entry = entries_[job.id] = {job};
                 parts_.instances.start(plan.record, plan.request, observer_of(job.id));
                 arm_timeout(entry);
                 watch(job.id, order.feed);
                 accepted(AcceptedJob{job, plan.request.streams.has_value()});
               });
}

Instances::Observer Jobs::observer_of(const std::string& id) {
  const auto running = [this, id](const Whereabouts& /*where*/) {
    Entry& entry = entries_.at(id);
    entry.job.outcome = Outcome::running;
    parts_.store.write_lazily({Change::put(id, entry.job)});
    publish(entry);
  };
  return {running, [this, id](const ExitRecord& exit) { conclude_with(id, exit); }};
}

void Jobs::arm_timeout(Entry& entry) {
  if (entry.job.deadline_ms == 0) return;
  // After a restart, give adoption a moment to find that the job ended in time.
  const int64_t left = std::max<int64_t>(entry.job.deadline_ms - now_ms(), 100);
  entry.timer = parts_.loop.after(1ms * left, [this, id = entry.job.id] { (void)end(id, Outcome::timed_out, {}); });
}

Result<> Jobs::abort(const std::string& id, std::optional<int> signal) { return end(id, Outcome::aborted, signal); }

Result<> Jobs::end(const std::string& id, Outcome why, std::optional<int> signal) {
  Job& job = entries_.at(id).job;
  if (job.ended() || job.ended_ms) return {};
  if (parts_.registry.find(job.backend) == nullptr) return parts_.instances.stop(job.instance, signal);
  job.ending = job.ending.value_or(why);
  // Stopping is never held up by a full disk, so a failure to record the intent is not one to stop.
  parts_.write({Change::put(id, job)}, [this, instance = job.instance, signal](const Result<>& /*written*/) {
    (void)parts_.instances.stop(instance, signal);
  });
  return {};
}

void Jobs::conclude_with(const std::string& id, const ExitRecord& exit) {
  Entry& entry = entries_.at(id);
  entry.timer.reset();
  entry.job.ended_ms = exit.time_ms;
  Job job = conclude(entry.job, exit, parts_.registry.find(entry.job.backend)->manifest.never_started_codes);
  if (job.outcome == Outcome::timed_out) job.reason = "it ran past its timeout";
  log::debug("job ", id, ' ', name_of(job.outcome), job.reason.empty() ? "" : ": ", job.reason);
  save_outcome(job);
}

// The backend keeps the exit record until ours is safe.
void Jobs::save_outcome(const Job& job) {
  parts_.write({Change::put(job.id, job)}, [this, job](const Result<>& written) {
    Entry& entry = entries_.at(job.id);
    entry.job = job;
    publish(entry);
    if (!written) {
      log::error("the outcome of job ", job.id, " is not yet saved: ", written.error().message);
      entry.timer = parts_.loop.after(2s, [this, job] { save_outcome(job); });
      return;
    }
    parts_.instances.remove(job.instance);
    add_to_history(job.id);
  });
}

void Jobs::add_to_history(const std::string& id) {
  ended_.push_back(id);
  for (; ended_.size() > history_; ended_.pop_front()) {
    const auto oldest = entries_.extract(ended_.front());
    if (const auto removed = remove_tree(cat(parts_.log_root, '/', oldest.key())); !removed)
      log::warning(removed.error().message);
    parts_.store.write_lazily({Change::erase<Job>(oldest.key())});
  }
}

void Jobs::publish(Entry& entry) {
  const Job& job = entry.job;
  parts_.events.emit(cat("job.", name_of(job.outcome)), job.project,
                     Json::object({{"id", job.id}, {"exit_code", to_json(job.exit_code)}}));
  std::erase_if(entry.feeds, [&entry](const std::weak_ptr<JobFeed>& weak) {
    const auto feed = weak.lock();
    if (feed) feed->publish(entry.job);
    return !feed || entry.job.ended();
  });
}

void Jobs::watch(const std::string& id, const std::shared_ptr<JobFeed>& feed) {
  Entry& entry = entries_.at(id);
  if (!entry.job.ended()) entry.feeds.push_back(feed);
  feed->publish(entry.job);
}

std::vector<Job> Jobs::list(const std::string& project) const {
  std::vector<Job> jobs;
  for (const auto& [id, entry] : entries_) {
    if (project.empty() || entry.job.project == project) jobs.push_back(entry.job);
  }
  std::stable_sort(jobs.begin(), jobs.end(), [](const Job& a, const Job& b) { return a.created_ms < b.created_ms; });
  return jobs;
}

Result<Job> Jobs::find(const std::string& id, const std::string& project) const {
  const Job* match = nullptr;
  for (auto entry = entries_.lower_bound(id); entry != entries_.end() && entry->first.starts_with(id); ++entry) {
    if (!project.empty() && entry->second.job.project != project) continue;
    if (match != nullptr) return invalid("several jobs begin with ", quote(id), "; give more of the id");
    match = &entry->second.job;
  }
  if (match == nullptr || id.empty())
    return fail(Status::not_found, "there is no job ", quote(id), "; see `berth jobs`");
  return *match;
}

}  // namespace berth
