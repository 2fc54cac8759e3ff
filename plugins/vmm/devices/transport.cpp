// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/devices/transport.hpp"

#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>

namespace berth::vmm {
namespace {

constexpr uint32_t magic = 0x74726976;   // "virt"
constexpr uint32_t vendor = 0x68747262;  // "brth"

void set_half(uint64_t& whole, bool high, uint32_t value) {
  whole = high ? (whole & UINT32_MAX) | uint64_t{value} << 32 : (whole >> 32 << 32) | value;
}

}  // namespace

Transport::Transport(const GuestMemory& memory, std::unique_ptr<Device> device)
    : memory_(memory),
      device_(std::move(device)),
      info_(device_->info()),
      layouts_(info_.queues),
      queues_(info_.queues) {
  page_[VIRTIO_MMIO_MAGIC_VALUE / 4] = magic;
  page_[VIRTIO_MMIO_VERSION / 4] = 2;
  page_[VIRTIO_MMIO_DEVICE_ID / 4] = info_.type;
  page_[VIRTIO_MMIO_VENDOR_ID / 4] = vendor;
  page_[VIRTIO_MMIO_INTERRUPT_STATUS / 4] = VIRTIO_MMIO_INT_VRING;
  for (const size_t half : {VIRTIO_MMIO_SHM_LEN_LOW, VIRTIO_MMIO_SHM_LEN_HIGH}) page_[half / 4] = UINT32_MAX;
  std::memcpy(&page_[VIRTIO_MMIO_CONFIG / 4], info_.config.data(), info_.config.size());
  show();
}

void Transport::show() {
  const bool exists = chosen_.queue < queues_.size();
  constexpr uint32_t high_features = 1U << (VIRTIO_F_VERSION_1 - 32);
  page_[VIRTIO_MMIO_DEVICE_FEATURES / 4] = chosen_.features == 0   ? info_.features
                                           : chosen_.features == 1 ? high_features
                                                                   : 0;
  page_[VIRTIO_MMIO_QUEUE_NUM_MAX / 4] = exists ? info_.queue_size : 0;
  page_[VIRTIO_MMIO_QUEUE_READY / 4] = exists && queues_[chosen_.queue].enabled() ? 1 : 0;
  page_[VIRTIO_MMIO_STATUS / 4] = chosen_.status;
}

void Transport::write_queue(uint64_t offset, uint32_t value) {
  if (chosen_.queue >= queues_.size()) return;
  QueueLayout& layout = layouts_[chosen_.queue];
  const bool high = offset % 8 == 4;
  switch (offset) {
    case VIRTIO_MMIO_QUEUE_NUM: layout.size = value; break;
    case VIRTIO_MMIO_QUEUE_DESC_LOW:
    case VIRTIO_MMIO_QUEUE_DESC_HIGH: set_half(layout.descriptors, high, value); break;
    case VIRTIO_MMIO_QUEUE_AVAIL_LOW:
    case VIRTIO_MMIO_QUEUE_AVAIL_HIGH: set_half(layout.available, high, value); break;
    case VIRTIO_MMIO_QUEUE_USED_LOW:
    case VIRTIO_MMIO_QUEUE_USED_HIGH: set_half(layout.used, high, value); break;
    case VIRTIO_MMIO_QUEUE_READY: queues_[chosen_.queue].enable(memory_, value == 1 ? layout : QueueLayout{}); break;
    default: break;
  }
}

void Transport::write(uint64_t offset, uint32_t value) {
  const std::lock_guard lock(mutex_);
  switch (offset) {
    case VIRTIO_MMIO_DEVICE_FEATURES_SEL: chosen_.features = value; break;
    case VIRTIO_MMIO_QUEUE_SEL: chosen_.queue = value; break;
    case VIRTIO_MMIO_STATUS:
      chosen_.status = value;
      if (value != 0) break;
      layouts_.assign(layouts_.size(), {});
      queues_.assign(queues_.size(), {});
      device_->reset();
      break;
    default: write_queue(offset, value);
  }
  show();
}

Transport::Served Transport::serve() {
  const std::lock_guard lock(mutex_);
  device_->serve(queues_);
  Served served{.awaited = device_->awaited(queues_)};
  for (Queue& queue : queues_) served.interrupt |= queue.owes_interrupt();
  return served;
}

}  // namespace berth::vmm
