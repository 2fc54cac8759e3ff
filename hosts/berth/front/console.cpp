// SPDX-License-Identifier: Apache-2.0
#include "hosts/berth/front/console.hpp"

#include <sys/ioctl.h>

#include "core/model/protocol/frames.hpp"
#include "support/files.hpp"

namespace berth {

std::optional<TerminalSize> terminal_size() {
  for (const int stream : {STDOUT_FILENO, STDIN_FILENO}) {
    winsize size{};
    if (::ioctl(stream, TIOCGWINSZ, &size) == 0 && size.ws_row > 0) return TerminalSize{size.ws_row, size.ws_col};
  }
  return std::nullopt;
}

RawTerminal::RawTerminal(bool wanted) {
  termios mode{};
  if (!wanted || ::tcgetattr(STDIN_FILENO, &mode) != 0) return;
  saved_ = mode;
  ::cfmakeraw(&mode);
  ::tcsetattr(STDIN_FILENO, TCSANOW, &mode);
}

RawTerminal::~RawTerminal() {
  if (saved_) ::tcsetattr(STDIN_FILENO, TCSANOW, &*saved_);
}

Result<> FrameStream::send(const std::string& frame) {
  const std::lock_guard lock(send_mutex_);
  return response_.connection->write(frame);
}

void FrameStream::send_input() {
  const auto send_piece = [this](std::string_view piece) {
    input_begun_ = true;
    return send(encode_frame(Channel::input, piece));
  };
  for (;;) {
    const auto sent = FileReader(STDIN_FILENO).drain(send_piece);
    // Whoever shares standard input with us may have made it non-blocking.
    if (sent || sent.error().system_code != EAGAIN || !Deadline{}.wait(STDIN_FILENO)) break;
  }
  input_ended_ = static_cast<bool>(send_piece({}));
}

void FrameStream::send_size() {
  if (const auto size = terminal_size())
    (void)send(encode_frame(Channel::event, Json::object({{"resize", to_json(*size)}}).text()));
}

Result<Json> FrameStream::next_event(Printed& printed) const {
  for (;;) {
    const auto frame = BERTH_TRY(read_frame(*response_.connection));
    if (!frame) return fail(Status::unavailable, "the node closed the connection");
    if (frame->channel == Channel::event) return event_in(*frame);
    if (frame->channel != Channel::output && frame->channel != Channel::errors) continue;
    const bool is_output = frame->channel == Channel::output;
    BERTH_TRY(write_all(is_output ? STDOUT_FILENO : STDERR_FILENO, frame->data).within("the output"));
    (is_output ? printed.output_bytes : printed.errors_bytes) += std::ssize(frame->data);
    constexpr size_t remembered = 512;
    printed.last.append(frame->data, frame->data.size() - std::min(frame->data.size(), remembered));
    printed.last.erase(0, printed.last.size() - std::min(printed.last.size(), remembered));
  }
}

}  // namespace berth
