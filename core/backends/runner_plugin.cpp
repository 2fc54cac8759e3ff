#include <atomic>
#include <thread>

#include "core/backends/channel.hpp"
#include "core/backends/runner.hpp"
#include "core/base/log.hpp"
#include "support/process.hpp"
#include "support/sockets.hpp"

namespace berth::backends {
namespace {

using namespace std::chrono_literals;

struct Greeted {
  Child process;
  Fd socket;
  PluginDescription description;
};

Result<Greeted> start_runner(const Strings& argv, const Deadline& deadline) {
  SocketPair sockets = BERTH_TRY(make_socket_pair());
  static_assert(runner_socket_fd == 3);
  Child process = BERTH_TRY(Child::spawn(argv, {-1, STDERR_FILENO, STDERR_FILENO, sockets.far.get()}));
  sockets.far.reset();
  auto greeting = receive_as<RunnerGreeting>(sockets.near.get(), deadline);
  if (!greeting) {
    if (greeting.error().status == Status::timed_out) return invalid("the library hung while loading");
    const auto status = process.wait(Deadline::in(1s));
    return status ? invalid("the library crashed while loading: its process ", describe_wait_status(*status))
                  : greeting.error();
  }
  if (greeting->version != runner_protocol_version) return invalid(argv[0], " is of another version; restart berthd");
  if (!greeting->description) return invalid(greeting->refusal);
  return Greeted{std::move(process), std::move(sockets.near), *std::move(greeting->description)};
}

/// One runner process, from its start to its end.
class Runner {
 public:
  Runner(Greeted greeted, const NamedCall& services, const std::function<void()>& lost)
      : name_(greeted.description.manifest.name),
        process_(std::move(greeted.process)),
        channel_(std::move(greeted.socket), services),
        receiver_([this, lost] { receive(lost); }) {}

  ~Runner() {
    closing_ = !channel_.closed();
    channel_.close();
    receiver_.join();
  }

  CallChannel& channel() { return channel_; }

 private:
  void receive(const std::function<void()>& lost) {
    channel_.serve();
    if (!closing_) process_.kill();
    const auto status = process_.wait(Deadline::in(3s));
    if (closing_) return;
    log::warning("the runner of backend ", name_, ' ', status ? describe_wait_status(*status) : "stopped answering",
                 "; starting another");
    lost();
  }

  const std::string name_;
  std::atomic<bool> closing_ = false;
  Child process_;
  CallChannel channel_;
  std::thread receiver_;
};

class RunnerPlugin : public Plugin {
 public:
  RunnerPlugin(Strings argv, OpenRequest open, NamedCall services, std::function<void()> lost)
      : argv_(std::move(argv)), open_(std::move(open)), services_(std::move(services)), lost_(std::move(lost)) {}

  Result<Json> call(const std::string& operation, const Json& request, const Deadline& deadline) override {
    const auto runner = BERTH_TRY(live_runner(deadline));
    return runner->channel().call(operation, request, deadline);
  }

  void give_up() override {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (lock && runner_) runner_->channel().close();  // Its receiver then kills it.
  }

 private:
  Result<std::shared_ptr<Runner>> live_runner(const Deadline& deadline) {
    const std::lock_guard lock(mutex_);
    if (runner_ && !runner_->channel().closed()) return runner_;
    runner_.reset();
    Greeted greeted = BERTH_TRY(start_runner(argv_, deadline));
    BERTH_TRY(send_as(greeted.socket.get(), open_, deadline));
    return runner_ = std::make_shared<Runner>(std::move(greeted), services_, lost_);
  }

  const Strings argv_;
  const OpenRequest open_;
  const NamedCall services_;
  const std::function<void()> lost_;
  std::mutex mutex_;
  std::shared_ptr<Runner> runner_;
};

}  // namespace

std::unique_ptr<Plugin> host_in_runner(std::string runner, std::string library, OpenRequest open, NamedCall services,
                                       std::function<void()> lost) {
  return std::make_unique<RunnerPlugin>(Strings{std::move(runner), "serve", std::move(library)}, std::move(open),
                                        std::move(services), std::move(lost));
}

Result<PluginDescription> inspect_library(const std::string& runner, const std::string& library,
                                          std::chrono::seconds timeout) {
  return BERTH_TRY(start_runner({runner, "inspect", library}, Deadline::in(timeout))).description;
}

}  // namespace berth::backends
