// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/devices/net.hpp"

#include <linux/virtio_ids.h>

namespace berth::vmm {
namespace {

// <linux/virtio_net.h> is not valid C++.
constexpr uint32_t takes_partial_checksums = 1U << 0;
constexpr uint32_t has_mac = 1U << 5;
constexpr uint32_t takes_large_tcp_segments = 1U << 11;

enum : size_t { receive_queue, transmit_queue };

}  // namespace

DeviceInfo Net::info() const {
  return {VIRTIO_ID_NET, takes_partial_checksums | has_mac | takes_large_tcp_segments, 2, mac_};
}

int Net::awaited(std::span<const Queue> queues) const {
  return !gone_ && queues[receive_queue].has_work() ? tap_.get() : -1;
}

void Net::serve(std::span<Queue> queues) {
  // The kernel checks each frame and its header. One that it refuses is lost, as on any network.
  queues[transmit_queue].serve_each([this](Chain& chain) -> size_t {
    (void)!::writev(tap_.get(), chain.readable.pieces(), chain.readable.count());
    return 0;
  });
  queues[receive_queue].serve_each([this](Chain& chain) -> std::optional<size_t> {
    const size_t room = chain.writable.size();
    if (room < header_bytes) return 0;
    const ssize_t count = ::readv(tap_.get(), chain.writable.pieces(), chain.writable.count());
    gone_ = count == 0 || (count < 0 && errno == EBADFD);
    if (count <= 0) return std::nullopt;
    const uint16_t buffers_used = 1;
    chain.writable.skip(header_bytes - sizeof buffers_used);
    chain.writable.put(&buffers_used, sizeof buffers_used);
    return std::min<size_t>(count, room);
  });
}

}  // namespace berth::vmm
