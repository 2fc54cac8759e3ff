// SPDX-License-Identifier: Apache-2.0
#include "core/api/docker/containers/stream_client.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <thread>

#include "core/api/docker/times.hpp"

namespace berth::api::docker {
namespace {

using namespace std::chrono_literals;

/// docker-py reads the head through a buffer, and then the stream from the socket itself. What has come with the head
/// is lost to it. Docker is seldom quick enough for that to happen.
void await_reading(int socket) {
  const Deadline deadline = Deadline::in(1s);
  int unread = 0;
  for (auto pause = 20us; ::ioctl(socket, SIOCOUTQ, &unread) == 0 && unread > 0 && !deadline.passed();
       pause = std::min(pause * 2, 2000us))
    std::this_thread::sleep_for(pause);
}

}  // namespace

Result<DetachKeys> DetachKeys::parse(std::string_view text) {
  DetachKeys parsed;
  for (const std::string& key : split(text.empty() ? "ctrl-p,ctrl-q" : text, ',')) {
    const char last = key.empty() ? '\0' : upper(key).back();
    const bool is_control =
        key.size() == std::string_view("ctrl-x").size() && key.starts_with("ctrl-") && last >= '@' && last <= '_';
    if (!is_control && key.size() != 1 && key != "DEL")
      return invalid("invalid detach keys ", quote(text),
                     ": each is a character, or ctrl- and one of a-z, @, [, \\, ], ^ and _");
    parsed.keys_ += is_control ? static_cast<char>(last - '@') : key == "DEL" ? '\x7F' : key[0];
  }
  return parsed;
}

std::string DetachKeys::filter(std::string_view typed) {
  std::string passed;
  for (const char key : typed) {
    if (was_typed()) break;
    if (key != keys_[matched_]) passed += flush();
    key == keys_[matched_] ? (void)++matched_ : passed.push_back(key);
  }
  return passed;
}

StreamClient::StreamClient(const Request& request, StreamFormat format)
    : engine::Client(request.http.connection), request_(request), format_(std::move(format)) {
  caller = request.http.caller;
}

Result<> StreamClient::begin_output() {
  constexpr int first_with_two_types = 42;
  const bool says_frames = !format_.raw && request_.version >= first_with_two_types;
  const std::string type =
      says_frames ? "application/vnd.docker.multiplexed-stream" : "application/vnd.docker.raw-stream";
  if (!format_.takes_over) return request_.http.begin_stream(type);
  BERTH_TRY(
      request_.http.header("upgrade").empty()
          ? request_.http.take_over(200, {{"Content-Type", type}})
          : request_.http.take_over(101, {{"Content-Type", type}, {"Connection", "Upgrade"}, {"Upgrade", "tcp"}}));
  await_reading(connection.fd());
  return {};
}

std::string StreamClient::framed(Channel channel, std::string_view data) const {
  if (data.empty() || !(channel == Channel::errors ? format_.errors : format_.output)) return {};
  return format_.raw ? std::string(data) : encode_frame(channel, data);
}

Result<> StreamClient::send(std::string_view bytes) {
  if (bytes.empty()) return {};
  return format_.takes_over ? connection.write(bytes) : request_.http.send_piece(bytes);
}

Result<> StreamClient::write(Channel channel, std::string_view data) { return send(framed(channel, data)); }

Result<> StreamClient::write_logged(Channel channel, std::string_view data, int64_t time_ns) {
  if (time_ns < format_.since_ns || time_ns > format_.until_ns.value_or(INT64_MAX)) return {};
  const std::string stamp = (format_.timestamps && !data.empty() ? format_moment(time_ns) + ' ' : "") + format_.details;
  std::string bytes;
  while (!data.empty()) {
    const std::string_view line = data.substr(0, std::min(data.find('\n'), data.size() - 1) + 1);
    const bool goes_on = std::exchange(within_line_[channel], !line.ends_with('\n'));
    bytes += framed(channel, cat(goes_on ? "" : stamp, line));
    data.remove_prefix(line.size());
  }
  return send(bytes);
}

Result<std::optional<Frame>> StreamClient::read() {
  std::optional<DetachKeys>& keys = format_.detach;
  if (keys && keys->was_typed()) return std::nullopt;
  std::string data(size_t{32} << 10, '\0');
  data.resize(BERTH_TRY(connection.read(data)));
  if (!keys) return Frame{Channel::input, std::move(data)};
  if (data.empty()) return Frame{Channel::input, keys->flush()};
  data = keys->filter(data);
  // So that the next read does not wait.
  if (keys->was_typed()) connection.unread(" ");
  return Frame{data.empty() ? Channel::event : Channel::input, std::move(data)};
}

Result<> StreamClient::finish(const Result<>& outcome) {
  BERTH_TRY(outcome);
  if (!format_.takes_over) return request_.http.send_piece({});
  // To close with input unread would reset the connection, which the client takes for a failure.
  connection.finish_writing();
  connection.set_deadline(Deadline::in(5s));
  (void)connection.drain([deadline = Deadline::in(5s)](std::string_view /*unwanted*/) {
    return deadline.passed() ? Result<>(gone()) : Result<>();
  });
  return {};
}

}  // namespace berth::api::docker
