// SPDX-License-Identifier: Apache-2.0
#include "core/base/event_loop.hpp"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <list>

namespace berth {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

class Watch {
 public:
  Watch(asio::io_context& context, SharedFd fd, std::function<bool()> handler)
      : fd_(std::move(fd)), descriptor_(context, fd_.get()), handler_(std::move(handler)) {}
  ~Watch() { descriptor_.release(); }

  static void arm(const std::shared_ptr<Watch>& watch) {
    watch->descriptor_.async_wait(asio::posix::descriptor_base::wait_read, [watch](error_code error) {
      if (!error && watch->handler_()) arm(watch);
    });
  }

 private:
  SharedFd fd_;
  asio::posix::stream_descriptor descriptor_;
  std::function<bool()> handler_;
};

void await_signal(asio::signal_set& signals, EventLoop::Handler handler) {
  signals.async_wait([&signals, handler = std::move(handler)](error_code error, int) {
    if (error) return;
    await_signal(signals, handler);
    handler();
  });
}

}  // namespace

struct EventLoop::State {
  asio::io_context context{1};
  asio::executor_work_guard<asio::io_context::executor_type> work{context.get_executor()};
  std::list<asio::signal_set> signals;
};

EventLoop::EventLoop() : state_(std::make_unique<State>()) {}
EventLoop::~EventLoop() = default;

void EventLoop::run() { state_->context.run(); }
void EventLoop::stop() { state_->context.stop(); }
void EventLoop::post(Handler handler) { asio::post(state_->context, std::move(handler)); }

EventLoop::Ticket EventLoop::after(std::chrono::nanoseconds delay, Handler handler) {
  auto timer = std::make_shared<asio::steady_timer>(state_->context, delay);
  // A timer that has already expired cannot be cancelled, so the handler also checks that its ticket is still held.
  timer->async_wait([ticket = std::weak_ptr(timer), handler = std::move(handler)](error_code error) {
    if (!error && !ticket.expired()) handler();
  });
  return timer;
}

void EventLoop::while_readable(SharedFd fd, std::function<bool()> handler) {
  Watch::arm(std::make_shared<Watch>(state_->context, std::move(fd), std::move(handler)));
}

void EventLoop::on_signal(int signal, Handler handler) {
  await_signal(state_->signals.emplace_back(state_->context, signal), std::move(handler));
}

}  // namespace berth
