// SPDX-License-Identifier: Apache-2.0
#include <atomic>
#include <future>
#include <thread>

#include "core/backends/channel.hpp"
#include "core/backends/runner.hpp"
#include "core/base/log.hpp"
#include "core/model/back_off.hpp"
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

Result<Greeted> start_runner(const std::string& runner, const char* task, const LibraryFile& library,
                             const Deadline& deadline) {
  Strings argv{runner, task, library.path};
  if (library.copy) argv.emplace_back("copy");
  SocketPair sockets = BERTH_TRY(make_socket_pair());
  static_assert(runner_socket_fd == 3 && runner_library_fd == 4);
  Child process =
      BERTH_TRY(Child::spawn(argv, {-1, STDERR_FILENO, STDERR_FILENO, sockets.far.get(), library.copy.get()}));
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
  Runner(Greeted greeted, std::string name, const NamedCall& services, const std::function<void()>& lost)
      : name_(std::move(name)),
        process_(std::move(greeted.process)),
        channel_(std::move(greeted.socket), services),
        receiver_([this, lost] { receive(lost); }) {}

  ~Runner() {
    closing_ = !channel_.closed();
    channel_.close();
    receiver_.join();
  }

  Result<Json> call(const std::string& operation, const Json& request, const Deadline& deadline) {
    auto reply = channel_.call(operation, request, deadline);
    if (reply || !reply.error().is(channel_closed)) return reply;
    return fail(Status::unavailable, "the backend's process ", std::shared_future(end_).get(), " during ", operation)
        .because(backend_fault);
  }

  [[nodiscard]] bool has_ended() const { return channel_.closed(); }

  /// Its receiver then kills it.
  void give_up() {
    hung_ = true;
    channel_.close();
  }

  [[nodiscard]] Effort effort() const {
    Effort effort;
    clockid_t clock{};
    if (timespec used{}; ::clock_getcpuclockid(process_.pid(), &clock) == 0 && ::clock_gettime(clock, &used) == 0)
      effort.cpu_time = std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
    const std::string threads = cat("/proc/", process_.pid(), "/task/");
    for (const std::string& thread : list_folder(threads).value_or({}))
      effort.has_children |= !read_file(threads + thread + "/children").value_or("").empty();
    return effort;
  }

 private:
  void receive(const std::function<void()>& lost) {
    channel_.serve();
    if (!closing_) process_.kill();
    const auto status = process_.wait(Deadline::in(3s));
    const std::string how = hung_    ? "was killed for hanging"
                            : status ? describe_wait_status(*status)
                                     : "stopped answering";
    ending_.set_value(how);
    if (closing_) return;
    log::warning("the runner of backend ", name_, ' ', how, "; starting another");
    lost();
  }

  const std::string name_;
  std::atomic<bool> closing_ = false;
  std::atomic<bool> hung_ = false;
  std::promise<std::string> ending_;
  const std::shared_future<std::string> end_ = ending_.get_future();
  Child process_;
  CallChannel channel_;
  std::thread receiver_;
};

class RunnerPlugin : public Plugin {
 public:
  RunnerPlugin(std::string program, LibraryFile library, OpenRequest open, NamedCall services,
               std::function<void()> lost)
      : program_(std::move(program)),
        library_(std::move(library)),
        open_(std::move(open)),
        services_(std::move(services)),
        lost_(std::move(lost)) {}

  Result<Json> call(const std::string& operation, const Json& request, const Deadline& deadline) override {
    const auto runner = BERTH_TRY(live_runner(deadline));
    return runner->call(operation, request, deadline);
  }

  void give_up() override {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (lock && runner_) runner_->give_up();
  }

  std::optional<Effort> effort() override {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    return lock && runner_ ? runner_->effort() : Effort{};
  }

 private:
  Result<std::shared_ptr<Runner>> live_runner(const Deadline& deadline) {
    const std::lock_guard lock(mutex_);
    if (runner_ && !runner_->has_ended()) return runner_;
    runner_.reset();
    Greeted greeted = BERTH_TRY(start_runner(program_, "serve", library_, deadline));
    BERTH_TRY(send_as(greeted.socket.get(), open_, deadline));
    const std::string name = open_.name.empty() ? greeted.description.manifest.name : open_.name;
    return runner_ = std::make_shared<Runner>(std::move(greeted), name, services_, lost_);
  }

  const std::string program_;
  const LibraryFile library_;
  const OpenRequest open_;
  const NamedCall services_;
  const std::function<void()> lost_;
  std::mutex mutex_;
  std::shared_ptr<Runner> runner_;
};

}  // namespace

std::unique_ptr<Plugin> host_in_runner(std::string runner, LibraryFile library, OpenRequest open, NamedCall services,
                                       std::function<void()> lost) {
  return std::make_unique<RunnerPlugin>(std::move(runner), std::move(library), std::move(open), std::move(services),
                                        std::move(lost));
}

Result<PluginDescription> inspect_library(const std::string& runner, const LibraryFile& library,
                                          std::chrono::seconds timeout) {
  return BERTH_TRY(start_runner(runner, "inspect", library, Deadline::in(timeout))).description;
}

}  // namespace berth::backends
