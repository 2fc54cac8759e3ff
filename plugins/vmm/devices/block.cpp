// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/devices/block.hpp"

#include <linux/virtio_blk.h>

namespace berth::vmm {
namespace {

constexpr uint64_t sector_bytes = 512;

}  // namespace

Block::Block(SharedFd file, bool durable)
    : file_(std::move(file)),
      sectors_(std::max<off_t>(::lseek(file_.get(), 0, SEEK_END), 0) / sector_bytes),
      read_only_((::fcntl(file_.get(), F_GETFL) & O_ACCMODE) == O_RDONLY),
      durable_(durable) {}

DeviceInfo Block::info() const {
  // A request also needs a descriptor for its head and one for its status, and two must fit the queue.
  const virtio_blk_config config{.capacity = sectors_, .seg_max = Queue::max_size / 2 - 2};
  const uint32_t features = 1U << VIRTIO_BLK_F_SEG_MAX | 1U << (read_only_ ? VIRTIO_BLK_F_RO : VIRTIO_BLK_F_FLUSH);
  return {VIRTIO_ID_BLOCK, features, 1, bytes_of(config)};
}

bool Block::transfer(Buffers& buffers, uint64_t sector, bool writing) const {
  if (buffers.size() % sector_bytes != 0 || sector > sectors_ || buffers.size() / sector_bytes > sectors_ - sector)
    return false;
  for (auto offset = static_cast<off_t>(sector * sector_bytes); buffers.size() > 0;) {
    const ssize_t count = (writing ? ::pwritev : ::preadv)(file_.get(), buffers.pieces(), buffers.count(), offset);
    if (count <= 0) return false;
    buffers.skip(count);
    offset += count;
  }
  return true;
}

uint8_t Block::carry_out(Chain& chain) {
  virtio_blk_outhdr head{};
  if (!chain.readable.take(&head, sizeof head)) return VIRTIO_BLK_S_IOERR;
  bool done = false;
  switch (head.type) {
    case VIRTIO_BLK_T_IN: done = transfer(chain.writable, head.sector, false); break;
    case VIRTIO_BLK_T_OUT: done = transfer(chain.readable, head.sector, true); break;
    case VIRTIO_BLK_T_FLUSH:
      // Linux reports a failed write-back once, and then forgets the data. No later flush may claim that it is safe.
      lost_writes_ = lost_writes_ || (durable_ && ::fdatasync(file_.get()) != 0);
      done = !lost_writes_;
      break;
    default: return VIRTIO_BLK_S_UNSUPP;
  }
  return done ? VIRTIO_BLK_S_OK : VIRTIO_BLK_S_IOERR;
}

void Block::serve(std::span<Queue> queues) {
  queues[0].serve_each([this](Chain& chain) -> size_t {
    const size_t room = chain.writable.size();
    char* status = chain.writable.split_off_last_byte();
    if (status == nullptr) return 0;
    *status = static_cast<char>(carry_out(chain));
    return room - chain.writable.size();
  });
}

}  // namespace berth::vmm
