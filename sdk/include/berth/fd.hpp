// SPDX-License-Identifier: Apache-2.0
// Owned file descriptors, and waiting on them.
#pragma once

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <berth/result.hpp>
#include <chrono>
#include <climits>
#include <memory>

namespace berth {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~Fd() { reset(); }

  static Result<Fd> duplicate(int fd) {
    Fd copy(::fcntl(fd, F_DUPFD_CLOEXEC, 3));
    if (!copy) return cannot("duplicate a descriptor");
    return copy;
  }

  explicit operator bool() const { return fd_ >= 0; }
  [[nodiscard]] int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }

  /// Keeps errno, so that clean-up cannot hide the cause of a failure.
  void reset(int fd = -1) {
    const int saved = errno;
    if (fd_ >= 0) ::close(fd_);
    fd_ = fd;
    errno = saved;
  }

 private:
  int fd_ = -1;
};

/// A descriptor in a message. The last copy closes it.
class SharedFd {
 public:
  SharedFd() = default;
  SharedFd(Fd fd) : fd_(fd ? std::make_shared<Fd>(std::move(fd)) : nullptr) {}

  explicit operator bool() const { return fd_ != nullptr; }
  [[nodiscard]] int get() const { return fd_ ? fd_->get() : -1; }

 private:
  std::shared_ptr<Fd> fd_;
};

/// When to give up: at a time, or as soon as a descriptor is readable. The default is never.
struct Deadline {
  using Clock = std::chrono::steady_clock;

  Clock::time_point at = Clock::time_point::max();
  int cancel_fd = -1;

  static Deadline in(Clock::duration time, int cancel_fd = -1) { return {Clock::now() + time, cancel_fd}; }
  static Deadline of(const berth_call& call) {
    return {Clock::time_point(std::chrono::nanoseconds(call.deadline_ns)), call.cancel_fd};
  }

  [[nodiscard]] bool passed() const { return Clock::now() >= at; }

  /// Waits for one of poll()'s `events` on `fd`.
  Result<> wait(int fd, short events = POLLIN) const {
    std::array<pollfd, 2> watched{{{fd, events, 0}, {cancel_fd, POLLIN, 0}}};
    for (;;) {
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(at - Clock::now()).count();
      const int ready = ::poll(watched.data(), watched.size(), static_cast<int>(std::clamp<int64_t>(left, 0, INT_MAX)));
      if (ready < 0 && errno != EINTR) return cannot("wait for a descriptor");
      if (ready > 0 && watched[0].revents != 0) return {};
      if (ready > 0) return fail(Status::cancelled, "cancelled");
      if (passed()) return fail(Status::timed_out, "timed out");
    }
  }

  /// Sleeps for `time`, unless the deadline comes first.
  Result<> pause(Clock::duration time) const {
    auto slept = Deadline{std::min(at, Clock::now() + time), cancel_fd}.wait(-1);
    if (slept.error().status == Status::timed_out && !passed()) return {};
    return slept;
  }
};

}  // namespace berth
