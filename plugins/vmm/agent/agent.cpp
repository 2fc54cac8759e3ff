// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/agent/agent.hpp"

#include <sys/ioctl.h>

#include "support/files.hpp"
#include "support/launch.hpp"

namespace berth::vmm {
namespace {

/// A stream that gives this text, which is less than a pipe holds.
SharedFd stream_with(std::string_view text) {
  auto pipe = make_pipe();
  if (!pipe || !write_all(pipe->write.get(), text)) return {};
  return std::move(pipe->read);
}

}  // namespace

void Agent::open(uint32_t id, bool wants_terminal) {
  sessions_.try_emplace(id);
  // A terminal has no end of its own; this is the key that means one.
  channel_.add_waiting_sink(stream_of(id, STDIN_FILENO), wants_terminal && id != main_session ? "\x04" : "");
}

void Agent::begin(uint32_t id, Result<Workload> started) {
  Session& session = sessions_.at(id);
  if (!started)
    return end(id, session, {.started = false, .code = exit_launch_failed, .message = started.error().message});
  session.workload = started.take();
}

void Agent::steer(Session& session, const Message& message) {
  if (session.exit) return;
  if (!session.announced) return session.early.push_back(message);
  if (message.signal != 0) session.workload.signal(message.signal);
  if (message.hang_up) session.workload.exit_reports.reset();
  if (message.resize) {
    const winsize size{message.resize->rows, message.resize->columns, 0, 0};
    ::ioctl(session.workload.terminal.get(), TIOCSWINSZ, &size);
  }
}

void Agent::obey(const Message& message) {
  const uint32_t id = message.session;
  if (message.order) {
    open(id, message.order->start.tty.has_value());
    auto prepared = GuestContainer::prepare(*message.order);
    if (!prepared) return begin(id, prepared.error());
    container_ = prepared.take();
    channel_.send({.ready = true});
  } else if (message.release && container_) {
    begin(id, container_->start());
  } else if (message.exec && container_) {
    open(id, message.exec->tty.has_value());
    begin(id, message.files ? container_->work_on_files(*message.files)
                            : container_->exec(*message.exec, message.open_stdin));
  } else if (message.ask_usage && container_) {
    channel_.send({.session = id, .usage = container_->usage()});
  } else if (const auto session = sessions_.find(id); session != sessions_.end()) {
    steer(session->second, message);
  }
}

void Agent::end(uint32_t id, Session& session, ExitRecord exit) {
  if (!session.announced) {
    channel_.add_source(stream_of(id, STDOUT_FILENO), {});
    channel_.add_source(stream_of(id, STDERR_FILENO),
                        id == main_session ? SharedFd() : stream_with(cat("berth: ", exit.message, '\n')));
  }
  channel_.drop(stream_of(id, STDIN_FILENO));
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) channel_.wind_up(stream_of(id, stream));
  session.workload.held.clear();
  session.exit = id == main_session && container_ ? container_->finish(std::move(exit)) : std::move(exit);
}

// Its streams are connected once its program runs, when it is known whether they are a terminal.
void Agent::advance(uint32_t id, Session& session, bool has_report, bool has_ended) {
  Workload& workload = session.workload;
  if (has_report) workload.read_start_report();
  const auto exit = has_ended ? std::optional(workload.reap()) : std::nullopt;
  if (!session.announced && !workload.start_reports && workload.executing && !workload.failure) {
    session.announced = true;
    channel_.send({.session = id, .started = true});
    const SharedFd& terminal = workload.terminal;
    channel_.open_sink(stream_of(id, STDIN_FILENO), terminal ? terminal : std::move(workload.input));
    channel_.add_source(stream_of(id, STDOUT_FILENO), terminal ? terminal : std::move(workload.output));
    channel_.add_source(stream_of(id, STDERR_FILENO), std::move(workload.errors));
    for (const Message& message : exit ? std::vector<Message>() : session.early) steer(session, message);
  }
  if (exit) end(id, session, *exit);
}

Error Agent::run() {
  for (;;) {
    std::vector<pollfd> watched;
    for (const auto& [id, session] : sessions_) {
      watched.push_back({session.workload.start_reports.get(), POLLIN, 0});
      watched.push_back({session.workload.ended.get(), POLLIN, 0});
      watched.push_back({session.workload.early_signals.timer(), POLLIN, 0});
    }
    const auto messages = channel_.step(watched);
    if (!messages) return messages.error();
    auto state = watched.begin();
    for (auto& [id, session] : sessions_) {
      if (state[2].revents != 0) session.workload.deliver_early_signals();
      advance(id, session, state[0].revents != 0, state[1].revents != 0);
      state += 3;
    }
    for (const Message& message : *messages) obey(message);
    std::erase_if(sessions_, [this](const auto& entry) {
      const auto& [id, session] = entry;
      if (!session.exit || channel_.has_output(id)) return false;
      channel_.send({.session = id, .exit = session.exit});
      return true;
    });
  }
}

}  // namespace berth::vmm
