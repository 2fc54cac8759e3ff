// SPDX-License-Identifier: Apache-2.0
#include "hosts/checker/client_streams.hpp"

#include "support/files.hpp"
#include "support/sockets.hpp"

namespace berth::checker {
namespace {

/// Returns the backend's end.
Result<Fd> open_output(Fd& ours) {
  Pipe pipe = BERTH_TRY(make_pipe());
  ours = std::move(pipe.read);
  set_nonblocking(ours.get());
  return std::move(pipe.write);
}

void take_waiting(Fd& stream, std::string& text) {
  std::array<char, 4096> buffer;
  ssize_t size = -1;
  while (stream && (size = ::read(stream.get(), buffer.data(), buffer.size())) > 0) text.append(buffer.data(), size);
  if (size == 0) stream.reset();
}

}  // namespace

Result<Streams> ClientStreams::open(const std::optional<std::string>& input) {
  Streams theirs;
  theirs.output = BERTH_TRY(open_output(output_));
  theirs.errors = BERTH_TRY(open_output(errors_));
  SocketPair control = BERTH_TRY(make_socket_pair(SOCK_SEQPACKET));
  control_ = std::move(control.near);
  theirs.control = std::move(control.far);
  if (input) {
    Pipe pipe = BERTH_TRY(make_pipe());
    BERTH_TRY(write_all(pipe.write.get(), *input));
    theirs.input = std::move(pipe.read);
  }
  return theirs;
}

const Output& ClientStreams::read() {
  take_waiting(output_, read_.output);
  take_waiting(errors_, read_.errors);
  return read_;
}

Result<Output> ClientStreams::read_to_end(const Deadline& deadline) {
  for (read(); output_ || errors_; read()) {
    if (!deadline.pause(std::chrono::milliseconds(2))) return broken("the backend never closed stdout and stderr");
  }
  return read_;
}

Result<> ClientStreams::send(const berth_control& message) const {
  return expect(::send(control_.get(), &message, sizeof message, MSG_NOSIGNAL) > 0,
                "the backend closed the control stream");
}

Result<berth_control> ClientStreams::await_exit(const Deadline& deadline) const {
  berth_control message{};
  while (message.kind != BERTH_CONTROL_EXIT) {
    if (!deadline.wait(control_.get()) || ::recv(control_.get(), &message, sizeof message, 0) <= 0)
      return broken("no exit came on the control stream");
  }
  return message;
}

}  // namespace berth::checker
