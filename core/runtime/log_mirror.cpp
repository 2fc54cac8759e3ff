// SPDX-License-Identifier: Apache-2.0
#include "core/runtime/log_mirror.hpp"

#include "core/keeper/log_reader.hpp"
#include "support/sockets.hpp"

namespace berth::runtime {
namespace {

using namespace std::chrono_literals;

constexpr auto log_call_time = 10s;
constexpr auto follow_again = 200ms;
/// The two streams' records may be stored a little out of their order in time.
constexpr int64_t overlap_ns = 1'000'000'000;

constexpr int64_t line_overhead = 64;

size_t index_of(keeper::LogStream stream) { return stream == keeper::LogStream::errors ? 1 : 0; }

}  // namespace

struct LogMirror::Pass {
  std::string buffered;
  std::array<Place, 2> seen;
  EventLoop::Ticket silence;
  bool stalled = false;
  int64_t weight = 0;  ///< The most room that its new records can have taken in the backend's log.
};

struct LogMirror::Follower {
  SharedFd socket;
  EventLoop::Ticket again;
  ~Follower() { ::shutdown(socket.get(), SHUT_RDWR); }
};

void LogMirror::find_end() {
  if (std::exchange(end_known_, true)) return;
  keeper::LogReader reader(folder_, {});
  while (const auto record = reader.next()) {
    Place& place = stored_[index_of(record->stream)];
    place = place.after(record->time_ns, record->data.size());
  }
  (void)writer_.resume(reader.position());  // Failing that, it begins another file.
}

void LogMirror::mark_incomplete(const std::string& why) const {
  if (make_folders(folder_)) (void)write_file(cat(folder_, '/', keeper::log_incomplete_file), why);
}

Result<bool> LogMirror::store(Pass& pass) {
  std::string_view left = pass.buffered;
  for (berth_log_record head{}; left.size() >= sizeof head; left.remove_prefix(sizeof head + head.length)) {
    std::memcpy(&head, left.data(), sizeof head);
    if (head.stream == 0) return true;
    if (head.stream > 2 || head.length > keeper::max_log_record_bytes)
      return invalid("the backend's log records are malformed");
    if (left.size() < sizeof head + head.length) break;
    const auto stream = static_cast<keeper::LogStream>(head.stream);
    Place& seen = pass.seen[index_of(stream)];
    Place& stored = stored_[index_of(stream)];
    // What follows the last stored record is new even if the backend's clock has been set back.
    const bool level = seen == stored;
    seen = seen.after(head.time_ns, head.length);
    if (head.length == 0 || (!level && seen <= stored)) continue;
    const std::string_view data = left.substr(sizeof head, head.length);
    const int64_t weight_before = pass.weight;
    pass.weight += head.length + line_overhead * std::max<int64_t>(std::ranges::count(data, '\n'), 1);
    stored = seen;
    (void)writer_.append(stream, data, head.time_ns);
    if (weight_before < surely_kept_ && pass.weight >= surely_kept_)
      mark_incomplete("it was more than the backend's log keeps");
  }
  pass.buffered.erase(0, pass.buffered.size() - left.size());
  return false;
}

SharedFd LogMirror::copy(bool follow, std::function<void(Result<>)> done) {
  find_end();
  auto sockets = make_socket_pair();
  if (!sockets) {
    loop_.post([done, error = sockets.error()] { done(error); });
    return {};
  }
  SharedFd socket = std::move(sockets->near);
  const auto pass = std::make_shared<Pass>();
  const auto expect_more = [&loop = loop_, socket, pass, time = follow ? 0ms : backend_.stall_timeout()] {
    if (time == 0ms) return;
    pass->silence = loop.after(time, [socket, &stalled = pass->stalled] {
      stalled = true;
      ::shutdown(socket.get(), SHUT_RDWR);
    });
  };
  auto receive = [self = shared_from_this(), socket, pass, expect_more, done] {
    std::array<char, keeper::max_log_record_bytes> buffer;
    const ssize_t count = ::recv(socket.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) return true;
    pass->buffered.append(buffer.data(), std::max<ssize_t>(count, 0));
    expect_more();
    const auto whole = count > 0 ? self->store(*pass)
                       : pass->stalled
                           ? fail(Status::timed_out, "the backend never ended the log").because(backend_failing)
                           : fail(Status::unavailable, "the log was cut short");
    if (whole && !*whole) return true;
    done(whole ? Result<>() : whole.error());
    return false;
  };
  const int64_t since = std::max<int64_t>(std::max(stored_[0], stored_[1]).time_ns - overlap_ns, 0);
  backend_.call(operations::logs, id_, {id_, std::move(sockets->far), follow, since}, log_call_time,
                [&loop = loop_, socket, expect_more, receive = std::move(receive),
                 done = std::move(done)](const Result<Nothing>& reply) {
                  if (!reply) return done(reply.error());
                  expect_more();
                  loop.while_readable(socket, receive);
                });
  return socket;
}

EventLoop::Ticket LogMirror::follow() {
  auto follower = std::make_shared<Follower>();
  keep_following(follower);
  return follower;
}

void LogMirror::keep_following(const std::weak_ptr<Follower>& follower) {
  const auto again = [weak = weak_from_this(), follower] {
    if (const auto self = weak.lock()) self->keep_following(follower);
  };
  const auto wanted = follower.lock();
  if (!wanted) return;
  wanted->socket = copy(true, [&loop = loop_, follower, again](const Result<>& /*outcome*/) {
    if (const auto still = follower.lock()) still->again = loop.after(follow_again, again);
  });
}

}  // namespace berth::runtime
