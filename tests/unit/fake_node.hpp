// SPDX-License-Identifier: Apache-2.0
// A real node in the test's own process, with a backend that only keeps count and a clock that the test moves.
#pragma once

#include <thread>

#include "core/base/digest.hpp"
#include "core/base/log.hpp"
#include "core/node/deployer.hpp"
#include "tests/unit/testing.hpp"

namespace berth {

/// Its handlers run inside advance(), so call that on the loop's thread.
class ManualClock : public Clock {
 public:
  int64_t wall_ms() override { return 1'800'000'000'000 + now_; }
  int64_t steady_ms() override { return now_; }
  EventLoop::Ticket after(int64_t ms, std::function<void()> handler) override {
    auto ticket = std::make_shared<std::function<void()>>(std::move(handler));
    timers_.emplace(now_ + ms, ticket);
    return ticket;
  }

  void advance(int64_t ms) {
    for (now_ += ms; !timers_.empty() && timers_.begin()->first <= now_;) {
      if (const auto handler = timers_.extract(timers_.begin()).mapped().lock()) (*handler)();
    }
  }

 private:
  std::atomic<int64_t> now_ = 0;
  std::multimap<int64_t, std::weak_ptr<std::function<void()>>> timers_;
};

/// The instances of a backend. They outlast a node, as real ones do. Any thread.
class FakeMachine {
 public:
  explicit FakeMachine(Clock& clock) : clock_(clock) {}

  backends::LinkedBackend backend() {
    const Manifest manifest{"fake", "1", Isolation::container, 0, {"events"}};
    return {{manifest, {"probe", "prepare", "start", "stop", "destroy", "list"}}, [this](backends::NamedCall host) {
              const std::lock_guard lock(mutex_);
              host_ = std::move(host);
              return std::make_unique<Plugin>(*this);
            }};
  }

  /// The first word of the command of each that has been started, in order.
  Strings started() {
    const std::lock_guard lock(mutex_);
    return started_;
  }
  /// The ids of those that it has, whether or not they still run.
  Strings ids() {
    const std::lock_guard lock(mutex_);
    Strings all;
    for (const auto& [id, instance] : instances_) all.push_back(id);
    return all;
  }
  void exit(const std::string& id, int code) {
    const std::lock_guard lock(mutex_);
    instances_.at(id) = {id, Phase::exited, {}, ExitRecord{.code = code, .time_ms = clock_.wall_ms()}};
    if (host_) ok(host_("events.changed", Json::object({{"id", id}}), {}));
  }
  void set_away(bool away) { away_ = away; }

 private:
  struct Plugin : backends::Plugin {
    explicit Plugin(FakeMachine& its_machine) : machine(its_machine) {}
    ~Plugin() override {
      const std::lock_guard lock(machine.mutex_);
      machine.host_ = nullptr;
    }
    Result<Json> call(const std::string& operation, const Json& request, const Deadline& /*deadline*/) override {
      return machine.answer(operation, request);
    }
    FakeMachine& machine;
  };

  Result<Json> answer(const std::string& operation, const Json& request) {
    const std::string id = request["id"].string();
    if (operation == "probe") return to_json(ProbeReply{.ready = true});
    if (operation == "prepare") {
      if (away_) return fail(Status::unavailable, "the engine is away");
      return to_json(PrepareReply{digest_of(request["name"].string()), ImageConfig{}});
    }
    if (operation == "stop") exit(id, 128 + static_cast<int>(request["signal"].integer()));
    const std::lock_guard lock(mutex_);
    if (operation == "start") {
      instances_[id] = {id, Phase::running};
      started_.push_back(request["argv"].at(0).string());
    }
    if (operation == "destroy") instances_.erase(id);
    if (operation != "list") return Json::object();
    ListReply listing{.complete = true};
    for (const auto& [each, instance] : instances_) listing.instances.push_back(instance);
    return to_json(listing);
  }

  Clock& clock_;
  std::mutex mutex_;
  backends::NamedCall host_;
  std::map<std::string, ListedInstance> instances_;
  Strings started_;
  std::atomic<bool> away_ = false;
};

/// One life of a daemon.
class RunningNode {
 public:
  RunningNode(const NodeConfig& config, const node::NodeProcess& process) : node(config, loop) {
    ok(node.start(process));
    thread_ = std::thread([this] { loop.run(); });
  }
  RunningNode(const RunningNode&) = delete;
  RunningNode& operator=(const RunningNode&) = delete;
  ~RunningNode() {
    loop.stop();
    thread_.join();
  }

  EventLoop loop;
  node::Node node;

 private:
  std::thread thread_;
};

class NodeTest : public testing::Test {
 protected:
  NodeTest() {
    log::set_level(LogLevel::error);
    config.data_dir = folder_ / "data";
    config.disk.below_percent = 0;
    config.compute.emplace().capacity = {1000, 1000};
  }

  /// It is started at its first use.
  node::Node& node() {
    if (!running_) running_.emplace(config, node::NodeProcess{.clock = &clock_, .backend = machine.backend()});
    return running_->node;
  }
  void stop_node() { running_.reset(); }
  void advance(int64_t ms) {
    node().ask([&] {
      clock_.advance(ms);
      return true;
    });
  }

  /// Waits for the node's threads. The test's clock stands still meanwhile.
  testing::AssertionResult eventually(const std::function<bool()>& holds) {
    using namespace std::chrono_literals;
    for (const Deadline deadline = Deadline::in(20s); !deadline.passed(); std::this_thread::sleep_for(1ms)) {
      advance(0);
      if (holds()) return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "it never happened";
  }

 private:
  TemporaryFolder folder_;
  ManualClock clock_;

 protected:
  NodeConfig config;
  FakeMachine machine{clock_};

 private:
  std::optional<RunningNode> running_;
};

}  // namespace berth
