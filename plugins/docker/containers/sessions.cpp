// SPDX-License-Identifier: Apache-2.0
#include "plugins/docker/containers/sessions.hpp"

#include <sys/random.h>

#include <thread>

#include "plugins/docker/containers/init_socket.hpp"
#include "plugins/docker/engine/frames.hpp"
#include "support/text.hpp"

namespace berth::docker {
namespace {

using namespace std::chrono_literals;

constexpr auto call_time = 10s;

/// The engine cannot signal an exec. Without berth's init, its processes are found by a mark in their environment.
constexpr const char* signal_marked =
    R"(for p in /proc/[0-9]*; do grep -qs "$0" $p/environ && kill -$1 ${p#/proc/}; done)";

std::string random_word() {
  std::array<char, 8> bytes{};
  (void)!::getrandom(bytes.data(), bytes.size(), 0);
  return hex({bytes.data(), bytes.size()});
}

void send_input(Connection& connection, const SharedFd& input, bool terminal, const Deadline& until) {
  std::array<char, size_t{32} << 10> buffer;
  for (ssize_t count = 1; count > 0;) {
    if (!until.wait(input.get())) return;
    count = ::read(input.get(), buffer.data(), buffer.size());
    if (count < 0 && errno == ECONNRESET) return;  // Its client has left, which is no end of the input.
    if (count > 0 && !connection.write({buffer.data(), static_cast<size_t>(count)})) return;
  }
  // The engine would answer the end of a terminal's input by ending its output. This is the key that means an end.
  if (terminal) return (void)connection.write("\x04");
  connection.finish_writing();
}

/// Carries the streams until the engine ends its own. Meanwhile `steer` runs, until its deadline is cancelled.
void carry(Connection& connection, bool terminal, Streams streams, const Deadline& until_closed,
           const std::function<void(const Deadline&)>& steer) {
  const auto over = Flag::create();
  if (!over) return;
  const Deadline until_over{.cancel_fd = over->fd()};
  std::jthread input;
  std::jthread control;
  if (streams.input) input = std::jthread([&] { send_input(connection, streams.input, terminal, until_over); });
  if (streams.control) control = std::jthread([&] { steer(until_over); });
  for (const SharedFd& sink : {streams.output, streams.errors}) set_nonblocking(sink.get());

  const auto write = [&](uint32_t stream, std::string_view data) {
    SharedFd& sink = stream == errors_stream ? streams.errors : streams.output;
    if (sink && !write_all(sink.get(), data, until_closed)) sink = {};
    return Result<>();
  };
  if (const auto read = read_frames(connection, terminal, write); !read && read.error().status != Status::unavailable)
    (void)write(errors_stream, cat("berth: output may be missing: ", read.error().message, '\n'));
  over->raise();
  ::shutdown(connection.fd(), SHUT_RDWR);
}

/// Nothing when the host has hung up.
std::optional<berth_control> read_control(const SharedFd& control) {
  berth_control message{};
  return ::recv(control.get(), &message, sizeof message, MSG_DONTWAIT) > 0 ? std::optional(message) : std::nullopt;
}

TerminalSize size_in(const berth_control& message) {
  return {static_cast<uint16_t>(message.first), static_cast<uint16_t>(message.second)};
}

/// One exec, from its start to the report of its exit.
struct Command {
  Engine& engine;
  Background& background;
  std::string container;
  ExecRequest request;
  std::string mark;
  std::shared_ptr<InitSocket> init;
  std::string path;

  void signal(int number) const {
    if (init) return init->signal(number);
    const Json config = Json::object(
        {{"User", request.user}, {"Cmd", to_json(Strings{"/bin/sh", "-c", signal_marked, mark, cat(number)})}});
    const auto made =
        engine.call({"POST", cat("/containers/", container, "/exec"), {}, config}, background.within(call_time));
    if (made)
      (void)engine.call({"POST", cat("/exec/", (*made)["Id"].string(), "/start"), {}, Json::object({{"Detach", true}})},
                        background.within(call_time));
  }

  void steer(const SharedFd& control, const Deadline& until) {
    if (request.tty && !init) resize(engine, path, *request.tty, background.within(call_time));
    for (;;) {
      std::array<pollfd, 3> watched{
          {{until.cancel_fd, POLLIN, 0}, {init ? init->arrival() : -1, POLLIN, 0}, {control.get(), POLLIN, 0}}};
      ::poll(watched.data(), watched.size(), -1);
      if (watched[0].revents != 0) return;
      if (watched[1].revents != 0 && init->meet(until)) (void)init->release({.tty = request.tty}, until);
      if (watched[2].revents == 0) continue;
      const auto message = read_control(control);
      if (!message) return init ? init.reset() : signal(SIGKILL);
      if (message->kind == BERTH_CONTROL_SIGNAL) signal(message->first);
      if (message->kind != BERTH_CONTROL_RESIZE) continue;
      request.tty = size_in(*message);
      resize(engine, path, *request.tty, background.within(call_time));
    }
  }

  /// A command that has closed its output may run for long after.
  void report_exit(const SharedFd& control) {
    for (auto pause = 1ms;; pause = std::min(pause * 2, 200ms)) {
      const auto state = engine.call({"GET", path + "/json"}, background.within(call_time));
      if (!state) return;
      if (!(*state)["Running"].boolean() && !(*state)["ExitCode"].is_null()) {
        const berth_control exit{BERTH_CONTROL_EXIT, static_cast<int32_t>((*state)["ExitCode"].integer()), 0};
        return (void)::send(control.get(), &exit, sizeof exit, MSG_DONTWAIT | MSG_NOSIGNAL);
      }
      if (Deadline::in(pause).wait(control.get(), POLLRDHUP)) return init ? init.reset() : signal(SIGKILL);
    }
  }
};

Result<> send_record(const SharedFd& sink, const berth_log_record& head, std::string_view data,
                     const Deadline& deadline) {
  return write_all(sink.get(), cat(std::string_view(reinterpret_cast<const char*>(&head), sizeof head), data),
                   deadline);
}

}  // namespace

void resize(Engine& engine, const std::string& path, const TerminalSize& size, const Deadline& deadline) {
  (void)engine.call({"POST", path + "/resize", {{"h", cat(size.rows)}, {"w", cat(size.columns)}}}, deadline);
}

Result<> Sessions::attach(const StreamTarget& target, const Streams& streams, const Deadline& deadline) {
  const std::string path = "/containers/" + target.container;
  const StringMap query{{"stream", "1"}, {"stdin", streams.input ? "1" : "0"}, {"stdout", "1"}, {"stderr", "1"}};
  const auto connection = BERTH_TRY(engine_.hijack({"POST", path + "/attach", query}, deadline));
  const std::lock_guard lock(mutex_);
  std::erase_if(attached_, [](const auto& entry) { return entry.second.expired(); });
  if (const auto earlier = std::exchange(attached_[target.container], connection).lock())
    ::shutdown(earlier->fd(), SHUT_RDWR);

  background_.run(connection, [this, connection, path, terminal = target.terminal,
                               streams = Streams(streams)]() mutable {
    const SharedFd control = streams.control;
    carry(*connection, terminal, std::exchange(streams, {}), background_.until_closed(), [&](const Deadline& until) {
      while (until.wait(control.get())) {
        const auto message = read_control(control);
        if (!message) return (void)::shutdown(connection->fd(), SHUT_RDWR);
        if (message->kind == BERTH_CONTROL_RESIZE)
          resize(engine_, path, size_in(*message), background_.within(call_time));
        if (message->kind != BERTH_CONTROL_SIGNAL) continue;
        (void)engine_.call({"POST", path + "/kill", {{"signal", cat(message->first)}}}, background_.within(call_time));
      }
    });
  });
  return {};
}

Result<> Sessions::exec(const StreamTarget& target, const ExecRequest& request, const Deadline& deadline) {
  if (!request.streams.control) return invalid("an exec needs a control stream");
  Command command{engine_, background_, target.container, request, random_word()};
  Strings argv = request.argv;
  Strings env = request.env;
  if (target.sockets_folder.empty()) {
    env.push_back("BERTH_EXEC=" + command.mark);
  } else {
    command.init = BERTH_TRY(InitSocket::open(cat(target.sockets_folder, '/', command.mark)));
    argv.insert(argv.begin(), {init_path, command.mark});
  }
  const bool terminal = request.tty.has_value();
  const Json config = Json::object({{"Cmd", to_json(argv)},
                                    {"Env", to_json(env)},
                                    {"User", request.user},
                                    {"WorkingDir", request.working_dir},
                                    {"Tty", terminal},
                                    {"AttachStdin", static_cast<bool>(request.streams.input)},
                                    {"AttachStdout", true},
                                    {"AttachStderr", true}});
  const Json made =
      BERTH_TRY(engine_.call({"POST", cat("/containers/", target.container, "/exec"), {}, config}, deadline));
  command.path = "/exec/" + made["Id"].string();
  const auto connection =
      BERTH_TRY(engine_.hijack({"POST", command.path + "/start", {}, Json::object({{"Tty", terminal}})}, deadline));
  background_.run(connection, [connection, terminal, command = std::move(command)]() mutable {
    const SharedFd control = command.request.streams.control;
    carry(*connection, terminal, std::exchange(command.request.streams, {}), command.background.until_closed(),
          [&](const Deadline& until) { command.steer(control, until); });
    command.report_exit(control);
    command.init.reset();
  });
  return {};
}

Result<> Sessions::logs(const StreamTarget& target, const LogsRequest& request, const Deadline& deadline) {
  constexpr int64_t second = 1'000'000'000;
  if (!target.has_log) return send_record(request.records, {}, {}, deadline);
  const int64_t since = std::max(request.since_ns / second * second, target.log_start_ns);
  StringMap query{{"stdout", "1"}, {"stderr", "1"}, {"timestamps", "1"}, {"follow", request.follow ? "1" : "0"}};
  query["since"] = cat(since / second, '.', cat(second + since % second).substr(1));
  const Answer answer =
      BERTH_TRY(engine_.open({"GET", cat("/containers/", target.container, "/logs"), query}, deadline));
  // The host writes nothing, so its socket is readable only once it has hung up.
  answer.connection->set_deadline({.cancel_fd = request.records.get()});
  if (!request.follow) answer.connection->set_patience(call_time);
  set_nonblocking(request.records.get());
  background_.run(answer.connection, [this, answer, target, sink = request.records] {
    const auto pass_on = [&](uint32_t stream, int64_t time_ns, std::string_view data) -> Result<> {
      for (std::string_view piece; !data.empty(); data.remove_prefix(piece.size())) {
        piece = data.substr(0, BERTH_MAX_LOG_RECORD);
        const berth_log_record head{stream, static_cast<uint32_t>(piece.size()), time_ns};
        BERTH_TRY(send_record(sink, head, piece, background_.until_closed()));
      }
      return {};
    };
    const auto read = read_log(*answer.body, {target.terminal, answer.body->header("api-version") == "1.41"}, pass_on);
    // Then what has been sent is all that there is.
    const bool damaged = !read && is_damage(read.error());
    if (damaged)
      host_.log(LogLevel::warning,
                cat("the log of container ", target.container, " is incomplete: ", read.error().message));
    if (read || damaged) (void)send_record(sink, {}, {}, background_.until_closed());
  });
  return {};
}

}  // namespace berth::docker
