// SPDX-License-Identifier: Apache-2.0
#include "internal/early_signals.hpp"

#include <sys/syscall.h>
#include <sys/timerfd.h>

#include <csignal>

#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

bool is_deaf_init(pid_t process, int signal) {
  bool is_init = false;
  uint64_t heard = 0;
  for (const std::string& line : split(read_file(cat("/proc/", process, "/status")).value_or(""), '\n')) {
    const auto [name, value] = cut(line, ':');
    if (name == "NSpid") is_init = line.ends_with("\t1");
    if (name == "SigBlk" || name == "SigCgt")
      heard |= parse_integer<uint64_t>(trim(value.value_or("")), 16).value_or(0);
  }
  if (!is_init || (heard >> (signal - 1) & 1) != 0) return false;
  // While it is in sigwait(), the signals that it waits for do not show as blocked.
  return !read_file(cat("/proc/", process, "/syscall")).value_or("").starts_with(cat(SYS_rt_sigtimedwait, ' '));
}

}  // namespace

void EarlySignals::note_start() { timeout_ = Deadline::in(std::chrono::seconds(2)); }

bool EarlySignals::would_be_lost(pid_t workload, int signal) const {
  return signal > 0 && signal < NSIG && !timeout_.passed() && is_deaf_init(workload, signal);
}

void EarlySignals::add(int signal) {
  if (!contains(waiting_, signal)) waiting_.push_back(signal);
  if (timer_) return;
  constexpr timespec interval{0, 10'000'000};
  constexpr itimerspec ticks{interval, interval};
  timer_.reset(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  ::timerfd_settime(timer_.get(), 0, &ticks, nullptr);
}

void EarlySignals::deliver(pid_t workload, bool launching) {
  uint64_t ticks = 0;
  if (::read(timer_.get(), &ticks, sizeof ticks) < 0 || launching) return;
  std::erase_if(waiting_, [&](int signal) {
    if (would_be_lost(workload, signal)) return false;
    if (workload > 0) ::kill(workload, signal);
    return true;
  });
  if (waiting_.empty()) timer_.reset();
}

}  // namespace berth
