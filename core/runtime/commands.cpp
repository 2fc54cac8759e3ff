// SPDX-License-Identifier: Apache-2.0
#include "core/runtime/commands.hpp"

#include "core/model/syntax/units.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"

namespace berth::runtime {
namespace {

using namespace std::chrono_literals;

/// As much as a row of `berth ps` can bear.
constexpr size_t shown_output_bytes = 200;
constexpr size_t kept_output_bytes = 4096;

class RunningCommand : public std::enable_shared_from_this<RunningCommand> {
 public:
  RunningCommand(EventLoop& loop, CommandDone done) : loop_(loop), done_(std::move(done)) {}
  RunningCommand(const RunningCommand&) = delete;
  RunningCommand& operator=(const RunningCommand&) = delete;
  ~RunningCommand() { hang_up(); }

  void start(backends::Dispatcher& backend, ExecRequest request, std::chrono::milliseconds timeout) {
    auto control = make_socket_pair(SOCK_SEQPACKET);
    auto output = make_pipe();
    if (!control || !output) {
      timer_ = loop_.after(0ms, [this] { finish({}); });
      return;
    }
    control_ = std::move(control->near);
    output_ = std::move(output->read);
    set_nonblocking(output_.get());
    request.streams.control = std::move(control->far);
    request.streams.errors = request.streams.output = std::move(output->write);
    backend.call(operations::exec, request.id, request, 30s, [weak = weak_from_this(), timeout](const auto& reply) {
      const auto self = weak.lock();
      if (!self) return;
      if (reply) return self->watch(timeout);
      self->finish(reply.error().status == Status::failed ? CommandOutcome{false, reply.error().message}
                                                          : CommandOutcome{});
    });
  }

 private:
  void watch(std::chrono::milliseconds timeout) {
    timer_ =
        loop_.after(timeout, [this, timeout] { fail_with(cat("timed out after ", format_duration(timeout.count()))); });
    loop_.while_readable(output_, [weak = weak_from_this()] {
      const auto self = weak.lock();
      return self && self->read_output();
    });
    loop_.while_readable(control_, [weak = weak_from_this()] {
      const auto self = weak.lock();
      return self && self->read_control();
    });
  }

  /// Returns whether more may come, like the next.
  bool read_output() {
    std::array<char, 65536> piece;  // NOLINT(*-member-init): it is only written to.
    const ssize_t size = ::read(output_.get(), piece.data(), piece.size());
    if (size <= 0) return size < 0 && errno == EAGAIN;
    text_.append(piece.data(), size);
    text_.erase(0, text_.size() - std::min(text_.size(), kept_output_bytes));
    return true;
  }

  bool read_control() {
    berth_control message{};
    const ssize_t size = ::recv(control_.get(), &message, sizeof message, MSG_DONTWAIT);
    if (size > 0 ? message.kind != BERTH_CONTROL_EXIT : size < 0 && errno == EAGAIN) return true;
    if (size > 0 && message.first != 0) {
      fail_with(cat("exited with code ", message.first), message.first);
    } else {
      finish(size > 0 ? CommandOutcome{true, {}, 0, last_output()} : CommandOutcome{});
    }
    return false;
  }

  const std::string& last_output() {
    read_output();
    // It may be cut in mid-character, or be no text at all.
    const auto is_not_ascii = [](char it) { return (it & 0x80) != 0; };
    std::ranges::replace_if(text_, is_not_ascii, '?');
    return text_;
  }

  void fail_with(const std::string& how, int exit_code = -1) {
    const std::string& output = last_output();
    const std::string_view end =
        std::string_view(output).substr(output.size() - std::min(output.size(), shown_output_bytes));
    const std::string said = printable(join(words(end), " "));
    finish({false, cat(how, said.empty() ? "" : ": ", said), exit_code, output});
  }

  void finish(const CommandOutcome& outcome) {
    const auto self = shared_from_this();  // `done` may drop the ticket.
    timer_.reset();
    hang_up();
    if (const CommandDone done = std::exchange(done_, {})) done(outcome);
  }

  // The backend kills a command that is still running, with its children, when this closes.
  void hang_up() const {
    if (control_) ::shutdown(control_.get(), SHUT_RDWR);
  }

  EventLoop& loop_;
  CommandDone done_;
  SharedFd control_;
  SharedFd output_;
  std::string text_;
  EventLoop::Ticket timer_;
};

struct HookRun {
  EventLoop& loop;
  backends::Dispatcher& backend;
  ExecRequest base;
  std::vector<Hook> hooks;
  std::chrono::milliseconds timeout;
  CommandDone done;
  EventLoop::Ticket running;

  void run(size_t index) {
    const Hook& hook = hooks.at(index);
    ExecRequest request = base;
    request.argv = hook.command;
    if (!hook.user.empty()) request.user = hook.user;
    if (!hook.working_dir.empty()) request.working_dir = hook.working_dir;
    override_env(request, hook.env);
    running = run_command(loop, backend, std::move(request), timeout, [this, index](const CommandOutcome& outcome) {
      if (outcome.passed == true && index + 1 < hooks.size()) return run(index + 1);
      const CommandDone report = std::move(done);  // It may drop the ticket.
      report(outcome);
    });
  }
};

}  // namespace

void override_env(ExecRequest& request, const StringMap& variables) {
  std::erase_if(request.env,
                [&variables](const std::string& it) { return variables.contains(std::string(cut(it, '=').first)); });
  for (const auto& [name, value] : variables) request.env.push_back(cat(name, '=', value));
}

ExecRequest exec_request(const ReplicaRecord& replica, const ServiceExec& asked) {
  ExecRequest request = replica.exec;
  request.argv = asked.argv;
  request.tty = asked.tty;
  if (!asked.user.empty()) request.user = asked.user;
  if (!asked.working_dir.empty()) request.working_dir = asked.working_dir;
  const auto names_terminal = [](const std::string& entry) { return entry.starts_with("TERM="); };
  if (asked.tty && std::ranges::none_of(request.env, names_terminal)) request.env.emplace_back("TERM=xterm");
  override_env(request, asked.env);
  return request;
}

EventLoop::Ticket run_command(EventLoop& loop, backends::Dispatcher& backend, ExecRequest request,
                              std::chrono::milliseconds timeout, CommandDone done) {
  auto command = std::make_shared<RunningCommand>(loop, std::move(done));
  command->start(backend, std::move(request), timeout);
  return command;
}

EventLoop::Ticket run_hooks(EventLoop& loop, backends::Dispatcher& backend, const ExecRequest& base,
                            std::vector<Hook> hooks, std::chrono::milliseconds timeout, CommandDone done) {
  auto run = std::make_shared<HookRun>(HookRun{loop, backend, base, std::move(hooks), timeout, std::move(done)});
  run->run(0);
  return run;
}

}  // namespace berth::runtime
