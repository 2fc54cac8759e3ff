// SPDX-License-Identifier: Apache-2.0
#include "hosts/keeper/keeper.hpp"

#include <sys/ioctl.h>

#include "core/base/clock.hpp"
#include "core/keeper/log_hold.hpp"
#include "internal/refuges.hpp"
#include "support/files.hpp"
#include "support/launch.hpp"
#include "support/sockets.hpp"

namespace berth {

using namespace std::chrono_literals;

Keeper::Keeper(const keeper::KeeperOrder& order, Fd first_connection)
    : folder_(order.folder),
      log_(order.spawn.no_log ? "" : order.log_folder, order.spawn.log_limit.value_or(LogLimit{})),
      open_stdin_(order.spawn.open_stdin),
      is_launcher_(order.spawn.reports),
      listener_(order.listener),
      output_([this](std::string_view data) { record(keeper::LogStream::output, data); }),
      errors_([this](std::string_view data) { record(keeper::LogStream::errors, data); }) {
  connections_.push_back(std::move(first_connection));
}

// A log that cannot be written must not stop the workload.
void Keeper::record(keeper::LogStream stream, std::string_view data) {
  (void)log_.append(stream, data);
  journal_.append(stream, data);
}

void Keeper::start(const keeper::KeeperOrder& order) {
  auto marked = enter_refuges(order.refuges);
  if (marked && !is_exec()) marked = write_file(cat(folder_, '/', keeper::keeper_exit_file), {});
  if (marked) marked = journal_.open(order.spawn.journal);
  if (order.spawn.streams) attach(*order.spawn.streams);
  owes_output_ = order.spawn.streams && !is_exec();
  // A launcher for an exec stays, to see descriptor 4 close and end the command's process group.
  auto started = marked ? start_workload(order.spawn, !is_exec() || !is_launcher_, order.open_files) : marked.error();
  if (!started) return conclude({.started = false, .code = exit_launch_failed, .message = started.error().message});
  workload_ = started.take();
  input_.set_sink(std::move(workload_.input));
  output_.set_source(std::move(workload_.output));
  errors_.set_source(std::move(workload_.errors));
  take_terminal();
  // A launcher may be waiting for its backend, which is waiting for us.
  if (is_launcher_ && !order.spawn.await_start) announce();
}

void Keeper::announce() {
  if (!std::exchange(announced_, true) && !connections_.empty()) send_status(connections_.front().get());
}

void Keeper::run() {
  while (!saved_ || workload_.ended || output_.interest().fd >= 0 || errors_.interest().fd >= 0) poll_once();
}

bool Keeper::waits_for_reader() {
  const int64_t delivered = output_.delivered() + errors_.delivered();
  if (std::exchange(delivered_, delivered) != delivered) delivered_file_ = log_.file();
  const bool is_ahead = owes_output_ && !exit_ && log_.would_overtake(delivered_file_);
  const keeper::HeldPlace place = is_ahead ? keeper::held_place(log_.folder()) : keeper::HeldPlace{};
  const bool waits = is_ahead && log_.would_overtake(place.file.value_or(delivered_file_));
  if (!waits || place.is_reading) reader_due_.reset();
  if (!waits || place.is_reading) return waits;
  if (!reader_due_) reader_due_ = Deadline::in(keeper::longest_wait_for_reader);
  return owes_output_ = !reader_due_->passed();
}

void Keeper::poll_once() {
  constexpr int look_again_ms = 5;
  const bool waiting = waits_for_reader();
  const auto unless_waiting = [waiting](const pollfd& it) {
    return waiting && it.events == POLLIN ? pollfd{-1, 0, 0} : it;
  };
  const auto readable = [](const auto& fd) { return pollfd{fd.get(), POLLIN, 0}; };
  std::vector<pollfd> watched{readable(workload_.start_reports),
                              {workload_.early_signals.timer(), POLLIN, 0},
                              input_.interest(),
                              unless_waiting(output_.interest()),
                              unless_waiting(errors_.interest()),
                              readable(control_),
                              readable(listener_),
                              readable(workload_.ended),
                              // An exec's caller need not wait while the kernel takes its launcher apart.
                              {is_exec() && is_launcher_ ? workload_.exit_reports.get() : -1, POLLIN, 0}};
  for (const Fd& connection : connections_) watched.push_back(readable(connection));
  const bool retry_saving = exit_ && !saved_;
  if (::poll(watched.data(), watched.size(),
             retry_saving  ? 1000
             : waiting     ? look_again_ms
             : output_due_ ? 100
                           : -1) < 0)
    return;

  auto next = watched.begin();
  const auto ready = [&next] { return next++->revents != 0; };
  if (ready()) read_start_reports();
  if (!workload_.start_reports && workload_.executing && !workload_.failure) announce();
  take_terminal();
  if (ready()) workload_.deliver_early_signals();
  if (ready() && !input_.step()) end_input();
  if (ready()) output_.step();
  if (ready()) errors_.step();
  if (ready()) read_control();
  const bool caller_waiting = ready();
  const bool ended = ready();
  const auto reported = ready() ? workload_.read_exit_report() : std::nullopt;
  for (Fd& connection : connections_) {
    if (ready() && !serve(connection.get())) connection.reset();
  }
  std::erase_if(connections_, [](const Fd& connection) { return !connection; });
  if (caller_waiting) accept();
  if (reported) finish(*reported);
  if (ended) finish(workload_.reap());
  if (retry_saving) save_exit();
  for (Relay* stream : {&output_, &errors_}) {
    if (output_due_ && output_due_->passed()) stream->drain();
    if (output_due_) stream->close_if_idle();
  }
}

// All that are waiting, so that a caller who knows that the workload runs is told its process, and not the launcher's.
void Keeper::read_start_reports() {
  pollfd reports{workload_.start_reports.get(), POLLIN, 0};
  while (workload_.start_reports && ::poll(&reports, 1, 0) > 0) workload_.read_start_report();
}

void Keeper::accept() {
  Fd connection(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!connection) return;
  send_status(connection.get());
  connections_.push_back(std::move(connection));
}

void Keeper::send_status(int connection) const {
  const SharedFd& process = workload_.inner ? workload_.inner : workload_.ended;
  (void)send_as(connection, keeper::KeeperStatus{.pid = workload_.pid, .exit = exit_, .process = process},
                Deadline::in(1s));
}

bool Keeper::serve(int connection) {
  const auto command = receive_as<keeper::KeeperCommand>(connection, Deadline::in(1s));
  if (!command) return false;
  if (command->attach && !exit_) attach(*command->attach);
  if (command->signal != 0) signal(command->signal);
  return true;
}

void Keeper::attach(const Streams& streams) {
  input_.set_source(streams.input);
  output_.set_sink(streams.output);
  errors_.set_sink(streams.errors);
  control_ = streams.control;
}

void Keeper::read_control() {
  berth_control message{};
  if (::recv(control_.get(), &message, sizeof message, MSG_DONTWAIT) <= 0) {
    control_ = {};
    if (is_exec()) workload_.exit_reports.reset();
    if (is_exec() && !is_launcher_) signal(SIGKILL);
  }
  if (message.kind == BERTH_CONTROL_SIGNAL) signal(message.first);
  if (message.kind == BERTH_CONTROL_RESIZE && terminal_) {
    const winsize size{static_cast<uint16_t>(message.first), static_cast<uint16_t>(message.second), 0, 0};
    ::ioctl(terminal_.get(), TIOCSWINSZ, &size);
  }
}

void Keeper::take_terminal() {
  if (!workload_.terminal) return;
  terminal_ = std::exchange(workload_.terminal, {});
  output_.set_source(terminal_);
  if (open_stdin_) input_.set_sink(terminal_);
}

void Keeper::end_input() {
  // A terminal has no end of its own; this is the key that means one.
  if (terminal_) (void)write_all(terminal_.get(), "\x04", Deadline::in(0s));
  if (!terminal_) input_.set_sink({});
}

void Keeper::signal(int number) {
  if (!exit_) workload_.signal(number);
}

void Keeper::finish(ExitRecord exit) {
  if (exit_) return;
  if (exit.started) announce();
  take_terminal();
  // As on Docker. A script may have sent its output through a child, as with `exec > >(tee log)`.
  if (is_exec() && !terminal_ && exit.started) output_due_ = Deadline::in(2s);
  for (Relay* stream : {&output_, &errors_}) output_due_ ? stream->catch_up() : stream->drain();
  conclude(std::move(exit));
}

void Keeper::conclude(ExitRecord exit) {
  journal_.flush();
  exit.time_ms = now_ms();
  exit_ = std::move(exit);
  input_ = Relay();
  if (!is_exec()) return save_exit();
  if (!exit_->started) errors_.add(cat("berth: ", exit_->message, '\n'));
  const berth_control message{BERTH_CONTROL_EXIT, exit_->code.value_or(exit_launch_failed),
                              exit_->started ? exit_->signal : -1};
  ::send(control_.get(), &message, sizeof message, MSG_DONTWAIT | MSG_NOSIGNAL);
  announce();
  saved_ = true;
  output_.close_if_idle();
  errors_.close_if_idle();
}

// Until the record is on disk, as it cannot be while the disk is full, the keeper stays to tell it.
void Keeper::save_exit() {
  // Truncating it would make ext4 write it out at once.
  const auto file = open_file(cat(folder_, '/', keeper::keeper_exit_file), O_WRONLY);
  saved_ =
      file ? static_cast<bool>(write_all(file->get(), to_json(*exit_).text())) : file.error().system_code == ENOENT;
  for (const Fd& connection : connections_) send_status(connection.get());
  connections_.clear();
  if (saved_) listener_ = {};
  for (SharedFd& held : workload_.held) held = {};
}

}  // namespace berth
