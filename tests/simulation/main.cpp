// SPDX-License-Identifier: Apache-2.0
// simulation COUNT [FIRST_SEED [INVARIANT]]: the real control plane and agents, under schedules of loss, delay,
// partition and crash. With a count of 1 it shows the controller's log and its audit chain. With an invariant, a
// schedule that breaks another first is passed over.
#include <cstdio>
#include <deque>

#include "core/controller/control_plane.hpp"
#include "core/controller/services/deployer.hpp"
#include "core/controller/services/service_commands.hpp"
#include "core/policy/services/apply.hpp"
#include "core/trust/keys.hpp"
#include "support/text.hpp"
#include "tests/simulation/machine.hpp"

namespace berth::simulation {
namespace {

using Reach = rpc::Answer::Reach;

constexpr int64_t dead_after_ms = 2000;
constexpr int64_t fault_time_ms = 15'000;
constexpr int64_t longest_delay_ms = 5000;
constexpr int64_t healing_time_ms = 120'000;

/// A service, as the user asked for it.
struct Asked {
  int replicas = 0;
  std::string version;
  bool operator==(const Asked&) const = default;
};

struct Counts {
  int64_t calls = 0, lost_calls = 0, crashes = 0, partitions = 0, starts = 0;
};

class Schedule : rpc::NodeTransport {
 public:
  Schedule(uint64_t seed, Counts& counts) : world_(seed), disk_(world_), counts_(counts) {
    for (const char* key : {"AAAA", "BBBB", "CCCC"}) {
      peers_.push_back({key, key, Tier::paired});
      machines_.emplace_back(world_, trust::id_of_key(key), std::bind_front(&Schedule::check_start, this)).boot();
    }
  }

  void run() {
    world_.after(0, [this] { start_controller(); });
    for (int count = 0; count < 14; ++count) world_.after(world_.below(fault_time_ms), [this] { act(); });
    for (int count = 0; count < 5; ++count) world_.after(world_.below(fault_time_ms), [this] { break_something(); });
    run_until(fault_time_ms);
    world_.faulty = false;
    for (Machine& machine : machines_) {
      machine.cut_off = false;
      machine.boot();
    }
    // Calls that were held up still arrive after that.
    run_until(fault_time_ms + longest_delay_ms);
    for (int calm = 0; calm < 2; run_until(world_.now + 500)) {
      const auto violation = check_healed();
      calm = violation ? 0 : calm + 1;
      if (violation && world_.now > healing_time_ms) throw Violation(*violation);
    }
  }

  void print_chain() {
    for (const trust::AuditEntry& entry : trust::AuditLog(disk_, trust::AuditArchive("")).entries(1, 100'000).take())
      std::printf("%s\n", cat(entry.time_ms % 1'000'000, ' ', entry.event, ' ', entry.decision, ' ', entry.subject, ' ',
                              entry.node, ' ', entry.detail)
                              .c_str());
  }

 private:
  struct Controller {
    explicit Controller(Schedule& schedule)
        : life(schedule.world_),
          trust(schedule.disk_, {}),
          plane({.store = schedule.disk_,
                 .trust = trust,
                 .transport = schedule,
                 .clock = life,
                 .events = events,
                 .signer = {"key", [](std::string_view /*text*/) { return "signature"; }},
                 .dead_after_ms = dead_after_ms,
                 .new_id = [&schedule] { return cat('d', schedule.world_.below(1'000'000), '-', ++schedule.ids_); }}) {}

    Life life;
    Events events;
    trust::Trust trust;
    controller::ControlPlane plane;
  };

  void run_until(int64_t time) {
    for (bool more = true; more;) {
      try {
        more = world_.run_one(time);
      } catch (const Crash&) {
        crash_controller();
      }
    }
    world_.now = time;
  }

  void start_controller() {
    disk_.crashes = true;
    controller_ = std::make_unique<Controller>(*this);
    controller_->plane.load().take();
    if (!controller_->plane.start(++epoch_, peers_, {})) crash_controller();
  }

  void crash_controller() {
    ++counts_.crashes;
    controller_.reset();
    disk_.lose_power();
    world_.after(world_.below(2000), [this] { start_controller(); });
  }

  void break_something() {
    Machine& machine = machines_[world_.below(3)];
    const int64_t kind = world_.below(4);
    const int64_t lasts_ms = world_.below(4 * dead_after_ms);
    if (kind == 0 && controller_) crash_controller();
    if (kind == 1) {
      ++counts_.crashes;
      machine.crash();
      world_.after(lasts_ms, [&machine] { machine.boot(); });
    }
    if (kind > 1) {
      ++counts_.partitions;
      machine.cut_off = true;
      world_.after(lasts_ms, [&machine] { machine.cut_off = false; });
    }
  }

  int64_t delay() { return world_.fault(4) ? world_.below(longest_delay_ms) : 1 + world_.below(10); }

  void call(const rpc::Peer& peer, rpc::NodeCall call, int64_t timeout_ms,
            std::function<void(rpc::Answer)> heard) override {
    ++counts_.calls;
    Machine& machine =
        *std::find_if(machines_.begin(), machines_.end(), [&](const Machine& it) { return it.id == peer.id; });
    const auto waiting = std::make_shared<std::function<void(rpc::Answer)>>(controller_->life.guard(std::move(heard)));
    const auto hear = [waiting](const rpc::Answer& answer) {
      if (*waiting) std::exchange(*waiting, nullptr)(answer);
    };
    if ((machine.cut_off || machine.agent() == nullptr) && world_.chance(50))
      return world_.after(delay(), [hear] { hear({Reach::unsent, fail(Status::unavailable, "cannot connect")}); });
    world_.after(std::min(timeout_ms, longest_delay_ms), [hear] {
      hear({Reach::unanswered, fail(Status::unavailable, "timed out")});
    });
    const int loss = call.method == rpc::methods::describe ? 2 : 10;
    const auto is_lost = [this, &machine, loss] {
      const bool lost = machine.cut_off || world_.fault(loss);
      counts_.lost_calls += lost ? 1 : 0;
      return lost;
    };
    const auto answer = [=, this](Reach reach, const Result<Json>& body) {
      if (!is_lost()) world_.after(delay(), [=] { hear({reach, body}); });
    };
    world_.after(delay(), [=, &machine, call = std::move(call)] {
      if (machine.agent() == nullptr || is_lost()) return;
      if (const auto current = machine.agent()->check_epoch(call.epoch, "key"); !current)
        return answer(Reach::unsent, current.error());
      if (call.method == rpc::methods::fetch) return answer(Reach::answered, Json::object());
      machine.agent()->handle(call, std::bind_front(answer, Reach::answered));
    });
  }

  void act() {
    if (!controller_) return;
    const int64_t choice = world_.below(10);
    const std::string name = choice < 4 ? "web" : choice < 6 ? "db" : "pinned";
    if (choice > 6) return submit_job();
    const bool removal = world_.chance(15);
    const Asked requirements{removal         ? 0
                             : name == "web" ? 1 + static_cast<int>(world_.below(7))
                                             : 1,
                             removal ? "" : cat(world_.below(3))};
    std::vector<Asked>& possible = wishes_.try_emplace(name, 1).first->second;
    possible.push_back(requirements);
    const bool acknowledged =
        removal ? static_cast<bool>(controller::remove_services(controller_->plane.state, "shop", name))
                : apply(name, requirements);
    possible.pop_back();
    if (acknowledged) possible = {requirements};
  }

  bool apply(const std::string& name, const Asked& requirements) {
    policy::Deployment deployment{.project = "shop", .whole_file = false};
    ServiceSpec& spec = deployment.spec.services[name];
    spec.image = "app";
    spec.env["VERSION"] = requirements.version;
    spec.memory_bytes = spec.reserved_memory_bytes = unit_bytes;
    spec.replicas = requirements.replicas;
    if (name == "db") spec.volumes.push_back({.name = "data", .target = "/data"});
    if (name == "pinned") spec.constraints.node = machines_.front().id;
    if (const auto valid = validate(deployment); !valid)
      throw Violation{"the simulation applies something", valid.error().message};
    return static_cast<bool>(
        controller::deploy_across(controller_->plane.services, deployment, {{name, {{"app", "sha256:1"}}}}));
  }

  void submit_job() {
    JobSpec spec;
    spec.image = "app";
    spec.memory_bytes = (1 + world_.below(2)) * unit_bytes;
    spec.retries = 2;
    if (const auto job =
            controller_->plane.jobs.submit("shop", spec, controller::ImageTraits{{"app", "sha256:1"}}, false))
      jobs_[job->id] = spec.memory_bytes;
  }

  /// Those of a replica that are running, anywhere.
  std::vector<const Assignment*> copies_of(const std::string& name, int replica) const {
    std::vector<const Assignment*> copies;
    for (const Machine& machine : machines_) {
      for (const auto& [decision, process] : machine.processes) {
        const Assignment& assignment = process.assignment;
        if (process.running && assignment.name == name && assignment.replica == replica) copies.push_back(&assignment);
      }
    }
    return copies;
  }

  void check_start(const Machine& machine, const Assignment& started) {
    ++counts_.starts;
    if (machine.used_bytes() > capacity_bytes)
      throw Violation{"capacity never exceeded", cat(machine.id, " at ", world_.now)};
    if (started.is_job() ? ++runs_[started.name] > 1 : started.name != "web" && copies_of(started.name, 1).size() > 1)
      throw Violation{"never twice", cat(started.name, " at ", world_.now)};
    const auto has_data = [&machine](const Machine& other) { return &other != &machine && !other.volumes.empty(); };
    if (started.name == "db" && std::any_of(machines_.begin(), machines_.end(), has_data))
      throw Violation{"nothing lost", "db started away from its volume"};
  }

  bool has_room(const std::string& name, int64_t bytes) const {
    const bool has_home =
        std::any_of(machines_.begin(), machines_.end(), [](const Machine& it) { return !it.volumes.empty(); });
    return std::any_of(machines_.begin(), machines_.end(), [&](const Machine& machine) {
      const bool allowed =
          name == "pinned" ? &machine == &machines_.front() : name != "db" || !has_home || !machine.volumes.empty();
      return allowed && machine.used_bytes() + bytes <= capacity_bytes;
    });
  }

  std::optional<Violation> check_healed() {
    if (!controller_) return Violation{"nothing lost", "the controller cannot start"};
    const controller::ClusterState& state = controller_->plane.state;
    for (const auto& [name, possible] : wishes_) {
      const ServiceRecord* record = state.services.find("shop/" + name);
      const Asked requirements = record != nullptr && !record->removing
                                     ? Asked{record->policy.replicas, record->current.spec.env.at("VERSION")}
                                     : Asked{};
      if (!contains(possible, requirements)) return Violation{"nothing lost", "the last apply of " + name};
      if (record != nullptr && record->removing) return Violation{"one copy once healed", name + " is never removed"};
      for (int replica = 1; replica <= 7; ++replica) {
        const auto copies = copies_of(name, replica);
        const std::string which = cat(name, '#', replica, " has ", copies.size(), " copies");
        if (copies.size() > (replica <= requirements.replicas ? 1U : 0U))
          return Violation{"one copy once healed", which};
        if (replica > requirements.replicas || !has_room(name, unit_bytes)) continue;
        if (copies.empty()) return Violation{"nothing lost", which};
        if (copies.front()->version.spec.env.at("VERSION") != requirements.version)
          return Violation{"nothing lost", which + ", outdated"};
      }
    }
    for (const auto& [id, bytes] : jobs_) {
      const Job* job = state.jobs.find(id);
      if (job == nullptr) return Violation{"nothing lost", "job " + id};
      if (job->outcome == Outcome::queued && !has_room(id, bytes)) continue;
      const bool ran = job->outcome == Outcome::exited;
      if (job->holds_slot || !job->ended() || job->outcome == Outcome::unknown || runs_[id] != (ran ? 1 : 0))
        return Violation{"nothing lost", cat("job ", id, " is ", name_of(job->outcome), " after ", runs_[id], " runs")};
    }
    return std::nullopt;
  }

  World world_;
  Disk disk_;
  Counts& counts_;
  std::vector<PeerConfig> peers_;
  std::deque<Machine> machines_;
  std::unique_ptr<Controller> controller_;
  int64_t epoch_ = 0;
  int64_t ids_ = 0;
  std::map<std::string, std::vector<Asked>> wishes_;  ///< The last acknowledged, and any that a crash left in doubt.
  std::map<std::string, int64_t> jobs_;               ///< Those that were acknowledged, with their memory.
  std::map<std::string, int> runs_;
};

int simulate(uint64_t count, uint64_t first, std::string_view only) {
  if (count > 1) ::dup2(open_file("/dev/null", O_WRONLY)->get(), STDERR_FILENO);
  Counts counts;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    Schedule schedule(seed, counts);
    std::optional<Violation> violation;
    try {
      schedule.run();
    } catch (const Violation& found) {
      violation = found;
    }
    if (count == 1) schedule.print_chain();
    if (!violation || (!only.empty() && violation->invariant != only)) continue;
    std::printf("%s\n", cat("seed ", seed, " breaks \"", violation->invariant, "\": ", violation->detail).c_str());
    return 1;
  }
  std::printf("%s\n",
              cat(count, " schedules passed: ", counts.calls, " calls, ", counts.lost_calls, " messages lost, ",
                  counts.partitions, " partitions, ", counts.crashes, " crashes, ", counts.starts, " instances started")
                  .c_str());
  return 0;
}

}  // namespace
}  // namespace berth::simulation

int main(int argc, char** argv) {
  const auto number = [&](int index) {
    return berth::parse_integer<uint64_t>(argc > index ? argv[index] : "").value_or(1);
  };
  return berth::simulation::simulate(number(1), number(2), argc > 3 ? argv[3] : "");
}
