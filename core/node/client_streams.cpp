// SPDX-License-Identifier: Apache-2.0
#include "core/node/client_streams.hpp"

#include "support/files.hpp"
#include "support/sockets.hpp"

namespace berth::node {
namespace {

/// After the workload's end, a stream that is silent for this long is held open only by a backend's mistake.
constexpr int silence_ms = 1000;

/// Closes the stream at its end.
std::string read_some(Fd& stream) {
  std::array<char, size_t{64} << 10> buffer;
  const ssize_t count = ::read(stream.get(), buffer.data(), buffer.size());
  if (count <= 0) stream.reset();
  return {buffer.data(), static_cast<size_t>(std::max<ssize_t>(count, 0))};
}

Result<> forward(Fd& stream, Channel channel, engine::Client& client) {
  const std::string data = read_some(stream);
  return data.empty() ? Result<>() : client.write(channel, data);
}

}  // namespace

// A socket that is closed with something unread in it resets its peer. So one byte is left there until the true end.
Result<SocketPair> open_resettable_input() {
  SocketPair pair = BERTH_TRY(make_socket_pair());
  BERTH_TRY(write_all(pair.far.get(), "."));
  set_nonblocking(pair.near.get());
  return pair;
}

void end_resettable_input(Fd& near) {
  char unread = 0;
  ::recv(near.get(), &unread, 1, MSG_DONTWAIT);
  near.reset();
}

Result<std::pair<ClientStreams, Streams>> ClientStreams::open(bool with_input, bool with_control) {
  ClientStreams ours;
  Streams theirs;
  for (const auto& [near, far] : {std::pair(&ours.output_, &theirs.output), std::pair(&ours.errors_, &theirs.errors)}) {
    Pipe pipe = BERTH_TRY(make_pipe());
    *near = std::move(pipe.read);
    *far = std::move(pipe.write);
  }
  if (with_input) {
    Pipe pipe = BERTH_TRY(make_pipe());
    set_nonblocking(pipe.write.get());
    ours.input_ = std::move(pipe.write);
    theirs.input = std::move(pipe.read);
  }
  if (with_control) {
    SocketPair pair = BERTH_TRY(make_socket_pair(SOCK_SEQPACKET));
    ours.control_ = std::move(pair.near);
    theirs.control = std::move(pair.far);
  }
  return std::pair(std::move(ours), std::move(theirs));
}

Result<std::pair<ClientStreams, Streams>> ClientStreams::open_for(const JobSpec& spec) {
  auto both = BERTH_TRY(open(spec.open_stdin && spec.tty, spec.tty.has_value()));
  if (!spec.open_stdin || spec.tty) return both;
  SocketPair pair = BERTH_TRY(open_resettable_input());
  both.first.input_ = std::move(pair.near);
  both.second.input = std::move(pair.far);
  return both;
}

void ClientStreams::end_input() { end_resettable_input(input_); }

Result<> ClientStreams::take_frame(engine::Client& client) {
  const auto frame = BERTH_TRY(client.read());
  if (!frame) return engine::Client::gone();
  if (frame->channel == Channel::input) {
    if (frame->data.empty()) {
      end_input();
      input_ended_();
    }
    if (input_) pending_input_ = frame->data;
  } else if (frame->channel == Channel::event) {
    const Json event = BERTH_TRY(Json::parse(frame->data));
    if (event["client_left"].boolean()) end_input();
    if (const auto size = from_json<TerminalSize>(event["resize"])) {
      const berth_control message{BERTH_CONTROL_RESIZE, size->rows, size->columns};
      ::send(control_.get(), &message, sizeof message, MSG_DONTWAIT | MSG_NOSIGNAL);
    }
  }
  return {};
}

void ClientStreams::feed_input() {
  const ssize_t count = ::write(input_.get(), pending_input_.data(), pending_input_.size());
  if (count >= 0) pending_input_.erase(0, count);
  if (count >= 0 || errno == EAGAIN) return;
  input_.reset();
  pending_input_.clear();
}

bool ClientStreams::has_exited() {
  berth_control message{};
  const ssize_t size = exited_ ? 0 : ::recv(control_.get(), &message, sizeof message, MSG_DONTWAIT);
  if (message.kind == BERTH_CONTROL_EXIT) exit_code_ = message.first;
  return exited_ = exit_code_ || size == 0 || (size < 0 && errno != EAGAIN);
}

Result<std::pair<std::string, std::string>> ClientStreams::collect(const std::string& input, int client) {
  constexpr size_t max_bytes = size_t{32} << 20;
  std::pair<std::string, std::string> all;
  pending_input_ = input;
  while (!has_exited() || output_ || errors_) {
    if (pending_input_.empty()) input_.reset();
    std::array<pollfd, 5> watched{{{output_.get(), POLLIN, 0},
                                   {errors_.get(), POLLIN, 0},
                                   {input_.get(), POLLOUT, 0},
                                   {client, POLLRDHUP, 0},
                                   {exited_ ? -1 : control_.get(), POLLIN, 0}}};
    if (::poll(watched.data(), watched.size(), exited_ ? silence_ms : -1) == 0) break;
    if (watched[0].revents != 0) all.first += read_some(output_);
    if (watched[1].revents != 0) all.second += read_some(errors_);
    if (watched[2].revents != 0) feed_input();
    if (watched[3].revents != 0) return engine::Client::gone();
    if (all.first.size() + all.second.size() > max_bytes)
      return invalid("the output is over ", max_bytes, " bytes; ask for a stream");
  }
  return all;
}

Result<> ClientStreams::carry(engine::Client& client, int news, const std::function<bool()>& ended) {
  for (bool over = ended(); !over || output_ || errors_;) {
    // While the workload is not reading, neither is the client read.
    const bool listening = pending_input_.empty();
    if (listening && client.connection.has_buffered()) {
      BERTH_TRY(take_frame(client));
      continue;
    }
    std::array<pollfd, 5> watched{{{output_.get(), POLLIN, 0},
                                   {errors_.get(), POLLIN, 0},
                                   {listening ? -1 : input_.get(), POLLOUT, 0},
                                   {client.connection.fd(), static_cast<short>(listening ? POLLIN : POLLRDHUP), 0},
                                   {over ? -1 : news, POLLIN, 0}}};
    if (::poll(watched.data(), watched.size(), over ? silence_ms : -1) == 0) break;
    if (watched[0].revents != 0) BERTH_TRY(forward(output_, Channel::output, client));
    if (watched[1].revents != 0) BERTH_TRY(forward(errors_, Channel::errors, client));
    if (watched[2].revents != 0) feed_input();
    if (watched[3].revents != 0) BERTH_TRY(listening ? take_frame(client) : engine::Client::gone());
    if (watched[4].revents != 0) over = ended();
  }
  return {};
}

}  // namespace berth::node
