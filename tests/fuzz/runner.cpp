// SPDX-License-Identifier: Apache-2.0
// What a plugin sends through its runner, and the logs that it or a keeper writes.
#include <sys/socket.h>

#include <berth/services.hpp>
#include <thread>

#include "core/backends/channel.hpp"
#include "core/backends/runner.hpp"
#include "core/keeper/log_reader.hpp"
#include "core/keeper/protocol.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"
#include "tests/fuzz/targets.hpp"

namespace berth::fuzz {
namespace {

/// Reads a request or a reply as every call of that name would.
template <class Request, class Reply>
void read_as(const Operation<Request, Reply>& call, std::string_view name, const Json& json) {
  if (name != call.name) return;
  (void)from_json<Request>(json);
  (void)from_json<Reply>(json);
}

Result<Json> answer_call(const std::string& name, const Json& request, const Deadline& /*deadline*/) {
  std::apply([&](const auto&... call) { (read_as(call, name, request), ...); },
             std::tuple_cat(services::all, operations::all));
  return request;
}

/// Each line is a message, sent with one descriptor. With `raw` the lines are the socket's bytes.
void talk_to_channel(std::string_view input, bool raw) {
  SocketPair sockets = make_socket_pair().take();
  backends::CallChannel channel(std::move(sockets.near), answer_call);
  std::thread caller([&channel] { (void)channel.call("list", Json::object(), {}); });
  require(static_cast<bool>(receive_message(sockets.far.get())), "a call is sent");
  static const Fd passed = memory_file({}).take();
  for (const std::string& line : split(input, '\n')) {
    const auto size = static_cast<uint32_t>(line.size());
    const std::string bytes = raw ? line : std::string(reinterpret_cast<const char*>(&size), sizeof size) + line;
    if (!send_with_descriptors(sockets.far.get(), bytes, std::array{passed.get()}, Deadline::in({}))) break;
  }
  sockets.far.reset();
  channel.serve();
  caller.join();  // Whatever was said, the call ends.
}

void read_log(std::string_view input) {
  static const std::string folder = fresh_folder("log");
  const auto lines = static_cast<int64_t>(take_choice(input, 4));
  (void)write_file(folder + "/1", cat(keeper::log_magic, input));
  keeper::LogReader reader(folder, {lines == 0 ? std::nullopt : std::optional(lines), 0, lines});
  size_t bytes = 0;
  while (const auto record = reader.next()) bytes += record->data.size();
  require(bytes <= input.size(), "no output is made up");
}

void run_runner(std::string_view input) {
  const size_t choice = take_choice(input, 4);
  if (choice < 2) return talk_to_channel(input, choice == 1);
  if (choice == 2) return read_log(input);
  const Json json = Json::parse(input).value_or({});
  read_stably<backends::RunnerGreeting>(json);
  read_stably<keeper::KeeperStatus>(json);
  read_stably<ListReply>(json);
}

Strings runner_seeds() {
  Strings seeds;
  const auto add_call = [&seeds]<class Request, class Reply>(const Operation<Request, Reply>& call) {
    for (const Json& body : {to_json(Request{}), to_json(Reply{})})
      seeds.push_back(with_choice(
          0, Json::object({{"call", 1}, {"name", call.name}, {"request", body}}).text() + "\n{\"cancel\":1}"));
  };
  std::apply([&](const auto&... call) { (add_call(call), ...); }, std::tuple_cat(services::all, operations::all));
  const keeper::LogRecordHead head{keeper::LogStream::output, 4, 1, 0};
  seeds.insert(
      seeds.end(),
      {with_choice(0, R"({"reply":1,"status":2,"body":{"tar":{"$fd":0}}})"),
       with_choice(1, std::string("\2\0\0\0{}", 6)),
       with_choice(2, with_choice(1, std::string(reinterpret_cast<const char*>(&head), sizeof head) + "a\nb\n")),
       with_choice(3, to_json(backends::RunnerGreeting{.description = backends::PluginDescription{}}).text()),
       with_choice(3, to_json(ListReply{.instances = {{.id = "a", .exit = ExitRecord{}}}}).text())});
  return seeds;
}

}  // namespace

const Target runner{"runner", run_runner, runner_seeds};

}  // namespace berth::fuzz
