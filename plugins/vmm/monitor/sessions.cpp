// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/monitor/sessions.hpp"

#include <sys/ioctl.h>
#include <sys/signalfd.h>

#include "support/launch.hpp"
#include "support/sockets.hpp"

namespace berth::vmm {
namespace {

using namespace std::chrono_literals;

constexpr int plugin_fd = first_passed_fd;
constexpr size_t max_guest_message_bytes = 16 << 10;
constexpr size_t max_sessions = 256;
constexpr uint32_t session_numbers = 1U << 30;

}  // namespace

Sessions::Sessions(const Machine& machine, SharedFd channel, const MonitorOrder& order, SharedFd terminal, Fd signals)
    : machine_(machine),
      channel_(std::move(channel), max_guest_message_bytes),
      listener_(order.listener),
      terminal_(std::move(terminal)),
      signals_(std::move(signals)),
      timeout_(order.timeout_ms),
      deadline_(Deadline::in(timeout_)) {
  channel_.send({.order = order.guest});
  const auto own = [this](int fd) { return terminal_ ? terminal_ : Fd::duplicate(fd).value_or({}); };
  connect(main_session, {own(STDIN_FILENO), own(STDOUT_FILENO), own(STDERR_FILENO)});
}

void Sessions::connect(uint32_t session, const Streams& streams) {
  channel_.add_source(stream_of(session, STDIN_FILENO), streams.input);
  channel_.open_sink(stream_of(session, STDOUT_FILENO), streams.output);
  channel_.open_sink(stream_of(session, STDERR_FILENO), streams.errors);
}

void Sessions::conclude(const ExitRecord& exit) const {
  const int code = exit.code.value_or(exit_launch_failed);
  if (!released_ || (!started_ && !exit.started))
    fail_launch(code, printable(exit.message).substr(0, max_report_bytes / 2), plugin_fd);
  report(exit_report_fd, exit.code ? cat("exited ", code, ' ', exit.signal, exit.out_of_memory ? " oom" : "")
                                   : "lost " + printable(exit.message));
  ::_exit(code);
}

void Sessions::give_up(std::string_view why) const {
  if (killed_) conclude({.code = 128 + SIGKILL, .signal = SIGKILL});
  const std::string console = machine_.serial().last_lines();
  conclude({.message = cat(why, console.empty() ? "; its console is empty" : "; its console ends: ", console)});
}

// Until this the guest cannot run the workload, so whatever becomes of it, that never started.
void Sessions::release() {
  if (std::exchange(released_, true)) return;
  report(start_report_fd, "executing");
  channel_.send({.release = true});
}

// From here on the guest cannot claim that the workload never started.
void Sessions::mark_started() {
  if (!released_ || std::exchange(started_, true)) return;
  if (!killed_) deadline_ = {};
  ::close(start_report_fd);
  ::close(plugin_fd);
}

void Sessions::hear(const Message& message) {
  if (message.session == main_session) {
    if (message.ready) release();
    if (message.started || (message.exit && message.exit->started)) mark_started();
    if (message.exit) exit_ = message.exit;
    return;
  }
  const auto found = sessions_.find(message.session);
  if (found == sessions_.end()) return;
  if (found->second.is_exec) {
    if (message.exit) found->second.exit = message.exit;
    return;
  }
  (void)send_as(found->second.control.get(), Message{.usage = message.usage}, Deadline::in(0s));
  sessions_.erase(found);
}

void Sessions::pass_signal() {
  signalfd_siginfo received{};
  if (::read(signals_.get(), &received, sizeof received) <= 0 || received.ssi_signo == SIGPIPE) return;
  const auto number = static_cast<int>(received.ssi_signo);
  if (winsize size{}; number == SIGWINCH && ::ioctl(terminal_.get(), TIOCGWINSZ, &size) == 0)
    return channel_.send({.resize = TerminalSize{size.ws_row, size.ws_col}});
  channel_.send({.signal = number == kill_workload_signal ? SIGKILL : number});
  if (number != kill_workload_signal || std::exchange(killed_, true)) return;
  if (!released_) conclude({.message = "the instance was ended while its guest was starting"});
  deadline_ = Deadline::in(timeout_);
}

void Sessions::accept() {
  const SharedFd connection = Fd(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  auto request = receive_as<Message>(connection.get(), Deadline::in(1s));
  if (!request || sessions_.size() >= max_sessions) return;
  do {
    last_session_ = (last_session_ + 1) % session_numbers;
  } while (last_session_ == main_session || sessions_.contains(last_session_));
  request->session = last_session_;
  const Streams streams = request->exec ? std::exchange(request->exec->streams, {}) : Streams{};
  request->open_stdin = static_cast<bool>(streams.input);
  channel_.send(*request);
  sessions_[last_session_] = {request->exec ? streams.control : connection, request->exec.has_value()};
  if (!request->exec) return;
  connect(last_session_, streams);
  (void)send_as(connection.get(), Message{}, Deadline::in(0s));
}

void Sessions::read_control(uint32_t id, Session& session) {
  berth_control message{};
  if (::recv(session.control.get(), &message, sizeof message, MSG_DONTWAIT) <= 0) {
    session.control = {};
    return channel_.send({.session = id, .hang_up = true});
  }
  if (message.kind == BERTH_CONTROL_SIGNAL) channel_.send({.session = id, .signal = message.first});
  const TerminalSize size{static_cast<uint16_t>(message.first), static_cast<uint16_t>(message.second)};
  if (message.kind == BERTH_CONTROL_RESIZE) channel_.send({.session = id, .resize = size});
}

void Sessions::close_finished() {
  std::erase_if(sessions_, [this](const auto& entry) {
    const auto& [id, session] = entry;
    if (!session.exit || channel_.has_output(id)) return false;
    const berth_control message{BERTH_CONTROL_EXIT, session.exit->code.value_or(exit_launch_failed),
                                session.exit->signal};
    ::send(session.control.get(), &message, sizeof message, MSG_DONTWAIT | MSG_NOSIGNAL);
    channel_.drop(stream_of(id, STDIN_FILENO));
    return true;
  });
}

void Sessions::step() {
  std::vector<pollfd> watched{
      {machine_.stopped(), POLLIN, 0}, {signals_.get(), POLLIN, 0}, {started_ ? listener_.get() : -1, POLLIN, 0}};
  for (const auto& [id, session] : sessions_) watched.push_back({session.control.get(), POLLIN, 0});
  const auto messages = channel_.step(watched, deadline_.at == Deadline{}.at ? -1 : 100);
  if (!messages) give_up("the guest broke the protocol: " + messages.error().message);

  auto state = watched.begin() + 3;
  for (auto& [id, session] : sessions_) {
    if (state++->revents != 0) read_control(id, session);
  }
  for (const Message& message : *messages) hear(message);
  close_finished();
  if (exit_ && !channel_.has_output(main_session)) conclude(*exit_);
  if (watched[0].revents != 0) give_up(machine_.why_stopped());
  if (watched[1].revents != 0) pass_signal();
  if (watched[2].revents != 0) accept();
  if (deadline_.passed()) give_up(cat("the guest did not answer in ", timeout_ / 1s, " s"));
}

}  // namespace berth::vmm
