// SPDX-License-Identifier: Apache-2.0
// A simulated node: the real agent, on a runtime that only keeps count.
#pragma once

#include "core/node/agent/agent.hpp"
#include "tests/simulation/world.hpp"

namespace berth::simulation {

inline constexpr int64_t unit_bytes = 64 << 20;
inline constexpr int64_t capacity_bytes = 4 * unit_bytes;

/// What the kernel knows. It runs on while the daemon is down.
struct Process {
  Assignment assignment;
  bool running = true;
};

class Machine {
 public:
  using Started = std::function<void(const Machine&, const Assignment&)>;

  Machine(World& world, std::string name, Started started)
      : id(std::move(name)), world_(world), disk_(world), started_(std::move(started)) {}

  void boot() {
    if (daemon_) return;
    daemon_ = std::make_unique<Daemon>(*this);
  }
  void crash() {
    daemon_.reset();
    disk_.lose_power();
  }
  [[nodiscard]] node::Agent* agent() const { return daemon_ ? &daemon_->agent : nullptr; }

  [[nodiscard]] int64_t used_bytes() const {
    int64_t used = 0;
    for (const auto& [decision, process] : processes)
      used += process.running ? process.assignment.version.spec.memory_bytes : 0;
    return used;
  }

  const std::string id;
  std::map<std::string, Process> processes;
  std::set<std::string> volumes;
  bool cut_off = false;

 private:
  class Daemon : public node::AssignmentRunner {
   public:
    explicit Daemon(Machine& machine) : life(machine.world_), agent(machine.disk_, *this, life), machine_(machine) {
      for (const Assignment& stored : machine.disk_.load<Assignment>().take()) follow(stored);
      agent.recover().take();
    }

    NodeInfo info() override {
      NodeInfo info{{machine_.id}, 30'000, {}, "linux/amd64", {capacity_bytes, 1000}};
      info.backends.push_back({.name = "counter",
                               .state = BackendState::ready,
                               .isolation = Isolation::container,
                               .features = {"memory_bytes", "volumes"}});
      info.volumes.assign(machine_.volumes.begin(), machine_.volumes.end());
      return info;
    }

    std::vector<AssignmentReport> inventory() override {
      std::vector<AssignmentReport> reports;
      for (const auto& [decision, assignment] : assignments_) {
        const auto found = machine_.processes.find(decision);
        const bool running = found != machine_.processes.end() && found->second.running;
        if (!running && assignment.desired == DesiredState::unload) continue;
        const bool over = !running && (assignment.is_job() || assignment.desired != DesiredState::run);
        AssignmentReport& report =
            reports.emplace_back(AssignmentReport{decision, assignment.generation, assignment.round});
        report.resources = {assignment.version.spec.memory_bytes};
        report.over = over;
        report.serving = report.proven = running && assignment.desired == DesiredState::run;
        report.rollout = Rollout::settled;
        if (assignment.is_job()) report.job = {.outcome = over ? Outcome::exited : Outcome::running};
        if (!assignment.is_job()) report.row = {.state = running ? ReplicaState::running : ReplicaState::stopped};
      }
      return reports;
    }

    void begin(rpc::PlaceRequest request, std::function<void(Result<Assignment>)> done) override {
      Assignment& assignment = request.assignment;
      if (request.job) assignment.version.spec.memory_bytes = request.job->memory_bytes;
      life.later(world().fault(10) ? world().below(4000) : world().below(20), [this, assignment, done] {
        if (world().fault(5)) return done(fail(Status::unavailable, "its backend is away"));
        if (!machine_.disk_.commit({store::Change::put(assignment.decision, assignment)}))
          return done(fail(Status::unavailable, "the disk is full"));
        follow(assignment);
        done(assignment);
      });
    }

    Result<std::vector<Assignment>> adopt(rpc::AdoptRequest /*request*/) override {
      return invalid("it has no services of its own");
    }
    Result<> vet(Assignment& /*changed*/) override { return {}; }
    Result<> revoke(const Strings& /*subjects*/) override { return {}; }
    void remove_strays(const std::function<void(Result<size_t>)>& done) override { done(size_t{0}); }
    Result<> take_view(dns::MeshView /*view*/) override { return {}; }
    void drop(const Assignment& unloaded) override { assignments_.erase(unloaded.decision); }

    void follow(const Assignment& changed) override {
      const std::string& decision = changed.decision;
      assignments_[decision] = changed;
      const auto found = machine_.processes.find(decision);
      const bool exists = found != machine_.processes.end();
      if (changed.desired == DesiredState::run && (!exists || (!found->second.running && !changed.is_job()))) {
        machine_.start(changed);
      } else if (changed.desired != DesiredState::run && exists) {
        life.later(world().below(300), [this, decision] {
          if (assignments_.contains(decision) && assignments_.at(decision).desired != DesiredState::run)
            machine_.end(decision);
        });
      }
    }

    Life life;
    node::Agent agent;

   private:
    World& world() { return machine_.world_; }

    Machine& machine_;
    std::map<std::string, Assignment> assignments_;
  };

  void start(const Assignment& assignment) {
    processes[assignment.decision] = {assignment};
    started_(*this, assignment);
    for (const VolumeMount& volume : assignment.version.spec.volumes)
      volumes.insert(cat(assignment.project, '/', volume.name));
    if (assignment.is_job())
      world_.after(world_.below(3000), [this, decision = assignment.decision] { end(decision); });
  }

  void end(const std::string& decision) {
    processes.at(decision).running = false;
    if (daemon_) daemon_->agent.changed();
  }

  World& world_;
  Disk disk_;
  Started started_;
  std::unique_ptr<Daemon> daemon_;
};

}  // namespace berth::simulation
