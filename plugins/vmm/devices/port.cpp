// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/devices/port.hpp"

#include <linux/virtio_console.h>
#include <sys/socket.h>

namespace berth::vmm {
namespace {

enum : size_t { to_guest, from_guest, control_to_guest, control_from_guest };

/// The driver fills its queues one buffer, and one exit from the guest, at a time.
constexpr uint32_t queue_size = 16;
/// A driver needs two.
constexpr size_t max_events = 8;

msghdr message_of(const Buffers& buffers) {
  return {.msg_iov = const_cast<iovec*>(buffers.pieces()), .msg_iovlen = static_cast<size_t>(buffers.count())};
}

}  // namespace

DeviceInfo Port::info() const {
  return {VIRTIO_ID_CONSOLE, 1U << VIRTIO_CONSOLE_F_MULTIPORT, 4, bytes_of(virtio_console_config{.max_nr_ports = 1}),
          queue_size};
}

int Port::awaited(std::span<const Queue> queues) const {
  return open_ && queues[to_guest].has_work() ? socket_.get() : -1;
}

void Port::reset() {
  events_.clear();
  open_ = false;
}

void Port::serve(std::span<Queue> queues) {
  queues[control_from_guest].serve_each([this](Chain& chain) -> size_t {
    virtio_console_control message{};
    if (!chain.readable.take(&message, sizeof message) || events_.size() >= max_events) return 0;
    if (message.event == VIRTIO_CONSOLE_DEVICE_READY) events_.push_back(VIRTIO_CONSOLE_PORT_ADD);
    if (message.event == VIRTIO_CONSOLE_PORT_READY) events_.push_back(VIRTIO_CONSOLE_PORT_OPEN);
    if (message.event == VIRTIO_CONSOLE_PORT_OPEN) open_ = message.value == 1;
    return 0;
  });
  queues[control_to_guest].serve_each([this](Chain& chain) -> std::optional<size_t> {
    if (events_.empty()) return std::nullopt;
    const virtio_console_control message{0, events_.front(), 1};
    events_.pop_front();
    return chain.writable.put(&message, sizeof message) ? sizeof message : 0;
  });
  queues[from_guest].serve_each([this](Chain& chain) -> size_t {
    for (ssize_t count = 1; count > 0 && chain.readable.size() > 0; chain.readable.skip(std::max<ssize_t>(count, 0))) {
      const msghdr message = message_of(chain.readable);
      count = ::sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
    }
    return 0;
  });
  queues[to_guest].serve_each([this](Chain& chain) -> std::optional<size_t> {
    if (!open_) return std::nullopt;
    if (chain.writable.size() == 0) return 0;
    msghdr message = message_of(chain.writable);
    const ssize_t count = ::recvmsg(socket_.get(), &message, MSG_DONTWAIT);
    return count > 0 ? std::optional<size_t>(count) : std::nullopt;
  });
}

}  // namespace berth::vmm
