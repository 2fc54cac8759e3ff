// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <sys/epoll.h>

#include <berth/fd.hpp>
#include <functional>
#include <span>
#include <unordered_map>

namespace berth::relay {

/// Calls a handler while its descriptor is ready. One may be called when it is not, so none may block.
class Poller {
 public:
  using Handler = std::function<void()>;

  /// With no events it is not watched. That must be so before it is closed.
  void watch(int fd, uint32_t events, Handler handler = {}) {
    const auto known = watched_.find(fd);
    if (known == watched_.end() ? events == 0 : known->second.first == events) return;
    epoll_event wanted{events, {.fd = fd}};
    ::epoll_ctl(events_.get(),
                events == 0               ? EPOLL_CTL_DEL
                : known == watched_.end() ? EPOLL_CTL_ADD
                                          : EPOLL_CTL_MOD,
                fd, &wanted);
    if (events == 0) return void(watched_.erase(known));
    watched_[fd] = {events, std::move(handler)};
  }

  void run_once(std::chrono::milliseconds time) {
    std::array<epoll_event, 64> ready;
    const int count = ::epoll_wait(events_.get(), ready.data(), ready.size(), static_cast<int>(time.count()));
    for (const epoll_event& event : std::span(ready).first(std::max(count, 0))) {
      // A copy, since it may stop the watch.
      if (const auto known = watched_.find(event.data.fd); known != watched_.end()) Handler(known->second.second)();
    }
  }

 private:
  Fd events_{::epoll_create1(EPOLL_CLOEXEC)};
  std::unordered_map<int, std::pair<uint32_t, Handler>> watched_;
};

}  // namespace berth::relay
