// SPDX-License-Identifier: Apache-2.0
#include <csignal>
#include <thread>

#include "core/backends/channel.hpp"
#include "core/backends/last_words.hpp"
#include "core/backends/library.hpp"
#include "core/backends/runner.hpp"
#include "internal/refuges.hpp"
#include "support/sockets.hpp"

namespace berth::backends {
namespace {

/// A plugin that is stuck, even while loading, must not outlive the daemon by more than this.
constexpr std::chrono::seconds time_to_close{2};

void exit_after_daemon() {
  std::thread([] {
    (void)Deadline{}.wait(runner_socket_fd, POLLRDHUP);
    std::this_thread::sleep_for(time_to_close);
    ::_exit(1);
  }).detach();
}

[[noreturn]] void serve(const berth_backend& backend, OpenRequest open) {
  std::shared_ptr<Plugin> plugin;
  std::mutex mutex;
  const auto answer = [&](const std::string& name, const Json& request, const Deadline& deadline) {
    std::unique_lock lock(mutex);
    const auto held = plugin;
    lock.unlock();
    return held ? held->call(name, request, deadline) : fail(Status::unavailable, "the backend is closing");
  };
  CallChannel channel(Fd{runner_socket_fd}, answer);
  plugin = host_locally(backend, std::move(open), std::bind_front(&CallChannel::call, &channel));
  channel.serve();
  std::unique_lock lock(mutex);
  auto last = std::move(plugin);
  lock.unlock();
  while (last.use_count() > 1) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  last.reset();
  ::_exit(0);
}

}  // namespace

int run_runner(const Strings& arguments) {
  if (arguments == Strings{"--version"})
    return write_all(STDOUT_FILENO, "berth-plugin-runner " BERTH_VERSION "\n") ? 0 : 1;
  if (arguments.size() < 2 || ::fcntl(runner_socket_fd, F_SETFD, FD_CLOEXEC) != 0) {
    (void)write_all(STDERR_FILENO, "berth-plugin-runner is started by berthd, to host a backend\n");
    return 2;
  }
  (void)std::signal(SIGPIPE, SIG_IGN);
  exit_after_daemon();
  leave_oom_protection();
  LibraryFile library(arguments[1]);
  if (arguments.size() > 2) library.copy = Fd(runner_library_fd);
  expect_crashes();
  const auto backend = load_library(library);
  library.copy = {};
  auto description = backend ? describe_backend(*backend) : backend.error();
  RunnerGreeting greeting;
  if (description) greeting.description = description.take();
  if (!description) greeting.refusal = description.error().message;
  if (!send_as(runner_socket_fd, greeting) || !description || arguments[0] != "serve") ::_exit(0);
  auto open = receive_as<OpenRequest>(runner_socket_fd);
  if (!open) ::_exit(1);
  if (open->name.empty()) open->name = greeting.description->manifest.name;
  watch_library(open->name, library, reinterpret_cast<const void*>((*backend)->operations->run), {});
  serve(**backend, open.take());
}

}  // namespace berth::backends
