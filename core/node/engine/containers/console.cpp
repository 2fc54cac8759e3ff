// SPDX-License-Identifier: Apache-2.0
#include "core/node/engine/containers/console.hpp"

#include <sys/socket.h>

#include "core/node/client_streams.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"

namespace berth::node {

Result<std::pair<std::shared_ptr<Console>, Streams>> Console::open(bool with_input, bool awaits_exit,
                                                                   std::function<void(std::optional<int>)> ended) {
  auto console = std::make_shared<Console>();
  Streams theirs;
  for (const auto& [near, far] :
       {std::pair(&console->output_, &theirs.output), std::pair(&console->errors_, &theirs.errors)}) {
    Pipe pipe = BERTH_TRY(make_pipe());
    std::tie(*near, *far) = std::tuple(std::move(pipe.read), std::move(pipe.write));
  }
  if (with_input) {
    SocketPair pair = BERTH_TRY(open_resettable_input());
    std::tie(console->input_, theirs.input) = std::tuple(std::move(pair.near), std::move(pair.far));
  }
  SocketPair control = BERTH_TRY(make_socket_pair(SOCK_SEQPACKET));
  std::tie(console->control_, theirs.control) = std::tuple(std::move(control.near), std::move(control.far));
  console->closing_ = BERTH_TRY(Flag::create());
  console->ended_ = BERTH_TRY(Flag::create());
  console->pump_ =
      std::thread([self = console.get(), awaits_exit, ended = std::move(ended)] { self->pump(awaits_exit, ended); });
  return std::pair(std::move(console), std::move(theirs));
}

Console::~Console() {
  if (!pump_.joinable()) return;
  closing_.raise();
  pump_.join();
}

bool Console::has_ended(std::chrono::milliseconds within) const {
  return static_cast<bool>(Deadline::in(within).wait(ended_.fd()));
}

std::optional<int> Console::failure_to_start() const {
  return exit_.kind == BERTH_CONTROL_EXIT && exit_.second < 0 ? std::optional<int>(exit_.first) : std::nullopt;
}

void Console::resize(TerminalSize size) const {
  const berth_control message{BERTH_CONTROL_RESIZE, size.rows, size.columns};
  ::send(control_.get(), &message, sizeof message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void Console::pump(bool awaits_exit, const std::function<void(std::optional<int>)>& ended) {
  // After the exit, a stream that is silent for this long is held open only by something that the command left behind.
  constexpr int silence_ms = 2500;
  std::string buffer(size_t{64} << 10, '\0');
  for (bool running = awaits_exit; running || output_ || errors_;) {
    std::array<pollfd, 4> watched{{{output_.get(), POLLIN, 0},
                                   {errors_.get(), POLLIN, 0},
                                   {running ? control_.get() : -1, POLLIN, 0},
                                   {closing_.fd(), POLLIN, 0}}};
    if (::poll(watched.data(), watched.size(), awaits_exit && !running ? silence_ms : -1) == 0) break;
    if (watched[3].revents != 0) return;
    for (const Channel channel : {Channel::output, Channel::errors}) {
      Fd& stream = channel == Channel::output ? output_ : errors_;
      if (watched.at(channel == Channel::output ? 0 : 1).revents == 0) continue;
      const ssize_t count = ::read(stream.get(), buffer.data(), buffer.size());
      count > 0 ? broadcast(channel, std::string_view(buffer).substr(0, count)) : stream.reset();
    }
    if (berth_control message{}; watched[2].revents != 0) {
      running =
          ::recv(control_.get(), &message, sizeof message, MSG_DONTWAIT) > 0 && message.kind != BERTH_CONTROL_EXIT;
      if (message.kind == BERTH_CONTROL_EXIT) exit_ = message;
    }
  }
  output_.reset();
  errors_.reset();
  if (ended) ended(exit_.kind == BERTH_CONTROL_EXIT ? std::optional<int>(exit_.first) : std::nullopt);
  ended_.raise();
}

// Not under the lock, so that a client that does not read keeps no other from coming or going.
void Console::broadcast(Channel channel, std::string_view data) {
  std::unique_lock lock(seats_mutex_);
  for (Seat* seat : std::list(seats_)) {
    if (!contains(seats_, seat)) continue;
    being_written_ = seat;
    lock.unlock();
    {
      const std::lock_guard writing(seat->writing_);
      if (!seat->client_.write(channel, data)) ::shutdown(seat->client_.connection.fd(), SHUT_RDWR);
    }
    lock.lock();
    being_written_ = nullptr;
    written_.notify_all();
  }
}

// While the workload is not reading, neither is the client read.
Result<> Console::feed(std::string_view data, int client) {
  const std::lock_guard lock(input_mutex_);
  while (input_ && !data.empty()) {
    const ssize_t count = ::send(input_.get(), data.data(), data.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN) break;
    data.remove_prefix(std::max<ssize_t>(count, 0));
    std::array<pollfd, 3> watched{{{input_.get(), POLLOUT, 0}, {ended_.fd(), POLLIN, 0}, {client, 0, 0}}};
    if (count < 0) ::poll(watched.data(), watched.size(), -1);
    if (watched[1].revents != 0) break;
    if (watched[2].revents != 0) return engine::Client::gone();
  }
  return {};
}

void Console::end_input() {
  const std::lock_guard lock(input_mutex_);
  end_resettable_input(input_);
}

Console::Seat::Seat(std::shared_ptr<Console> console, engine::Client& client)
    : console_(std::move(console)), client_(client) {
  const std::lock_guard lock(console_->seats_mutex_);
  console_->seats_.push_back(this);
}

Console::Seat::~Seat() {
  if (held_back_) held_back_.unlock();
  std::unique_lock lock(console_->seats_mutex_);
  console_->seats_.remove(this);
  if (console_->being_written_ == this) ::shutdown(client_.connection.fd(), SHUT_RDWR);
  console_->written_.wait(lock, [this] { return console_->being_written_ != this; });
}

Result<bool> Console::Seat::take_input(Input& input) {
  const auto frame = BERTH_TRY(client_.read());
  if (!frame) return false;
  if (frame->channel != Channel::input) return true;
  if (!frame->data.empty()) {
    BERTH_TRY(console_->feed(frame->data, client_.connection.fd()));
    return true;
  }
  if (std::exchange(input, Input::unused) == Input::detaches) return false;
  console_->end_input();
  return true;
}

Result<> Console::Seat::carry(Input input, int news, const std::function<bool()>& given_up) {
  held_back_.unlock();
  for (;;) {
    const bool reads = input != Input::unused;
    // A client with no more to send may close its own half, and still wants the output.
    std::array<pollfd, 3> watched{{{client_.connection.fd(), static_cast<short>(reads ? POLLIN : 0), 0},
                                   {console_->ended_.fd(), POLLIN, 0},
                                   {news, POLLIN, 0}}};
    const bool has_buffered = reads && client_.connection.has_buffered();
    ::poll(watched.data(), watched.size(), has_buffered ? 0 : -1);
    if (watched[1].revents != 0 || (watched[2].revents != 0 && given_up())) return {};
    if (watched[0].revents == 0 && !has_buffered) continue;
    if (!reads) return engine::Client::gone();
    if (!BERTH_TRY(take_input(input))) return {};
  }
}

}  // namespace berth::node
