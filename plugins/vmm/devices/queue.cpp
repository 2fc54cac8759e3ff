// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/devices/queue.hpp"

#include <array>
#include <atomic>
#include <bit>
#include <utility>

namespace berth::vmm {
namespace {

struct Descriptor {
  uint64_t address;
  uint32_t length;
  uint16_t flags;
  uint16_t next;
};
constexpr uint16_t has_next = 1;
constexpr uint16_t device_writes = 2;
constexpr uint16_t indirect = 4;
constexpr uint16_t no_interrupt = 1;

/// Both rings begin with flags and an index, and then their entries.
enum : size_t { flags_word, index_word, first_entry };

/// Far above what Linux sends, and small enough for any length to fit the used ring and a system call.
constexpr size_t max_chain_bytes = size_t{1} << 30;

uint16_t load(uint16_t& word) { return std::atomic_ref(word).load(); }

}  // namespace

void Buffers::add(char* start, size_t length) {
  if (length > 0) pieces_.push_back({start, length});
  size_ += length;
}

bool Buffers::consume(size_t length, auto use) {
  if (length > size_) return false;
  size_ -= length;
  for (size_t done = 0; done < length;) {
    iovec& piece = pieces_[first_];
    const size_t step = std::min(length - done, piece.iov_len);
    use(piece.iov_base, done, step);
    piece = {static_cast<char*>(piece.iov_base) + step, piece.iov_len - step};
    if (piece.iov_len == 0) ++first_;
    done += step;
  }
  return true;
}

bool Buffers::take(void* out, size_t length) {
  const bool taken = consume(
      length, [out](void* guest, size_t at, size_t step) { std::memcpy(static_cast<char*>(out) + at, guest, step); });
  std::atomic_signal_fence(std::memory_order_seq_cst);  // The compiler may not read the guest's copy again instead.
  return taken;
}

bool Buffers::put(const void* data, size_t length) {
  return consume(length, [data](void* guest, size_t at, size_t step) {
    std::memcpy(guest, static_cast<const char*>(data) + at, step);
  });
}

bool Buffers::skip(size_t length) {
  return consume(length, [](void* /*guest*/, size_t /*at*/, size_t /*step*/) {});
}

char* Buffers::split_off_last_byte() {
  if (size_ == 0) return nullptr;
  --size_;
  iovec& last = pieces_.back();
  char* byte = static_cast<char*>(last.iov_base) + --last.iov_len;
  if (last.iov_len == 0) pieces_.pop_back();
  return byte;
}

void Queue::enable(const GuestMemory& memory, const QueueLayout& layout) {
  *this = {};
  if (layout.size > max_size || !std::has_single_bit(layout.size)) return;
  if (layout.descriptors % 16 != 0 || layout.available % 2 != 0 || layout.used % 4 != 0) return;
  size_ = layout.size;
  descriptors_ = memory.find(layout.descriptors, sizeof(Descriptor) * size_);
  available_ = reinterpret_cast<uint16_t*>(memory.find(layout.available, 4 + uint64_t{2} * size_));
  used_ = reinterpret_cast<uint16_t*>(memory.find(layout.used, 4 + uint64_t{8} * size_));
  if (descriptors_ != nullptr && available_ != nullptr && used_ != nullptr) memory_ = &memory;
}

bool Queue::has_work() const { return enabled() && load(available_[index_word]) != next_; }

std::optional<Chain> Queue::follow(uint16_t head) const {
  Chain chain{head};
  bool writing = false;
  // A chain longer than the table is a loop.
  for (uint32_t index = head, steps = 0; index < size_ && steps < size_; ++steps) {
    Descriptor descriptor{};
    std::memcpy(&descriptor, descriptors_ + index * sizeof descriptor, sizeof descriptor);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    char* start = memory_->find(descriptor.address, descriptor.length);
    const bool writable = (descriptor.flags & device_writes) != 0;
    if (start == nullptr || (descriptor.flags & indirect) != 0 || (writing && !writable)) break;
    writing = writable;
    (writable ? chain.writable : chain.readable).add(start, descriptor.length);
    if (chain.readable.size() + chain.writable.size() > max_chain_bytes) break;
    if ((descriptor.flags & has_next) == 0) return chain;
    index = descriptor.next;
  }
  return std::nullopt;
}

std::optional<Chain> Queue::peek() {
  if (!enabled()) return std::nullopt;
  const auto waiting = static_cast<uint16_t>(load(available_[index_word]) - next_);
  if (waiting == 0) return std::nullopt;
  auto chain = waiting <= size_ ? follow(load(available_[first_entry + next_ % size_])) : std::nullopt;
  if (!chain) *this = {};
  return chain;
}

void Queue::finish(const Chain& chain, size_t written) {
  const std::array<uint32_t, 2> entry{chain.head, static_cast<uint32_t>(written)};
  std::memcpy(used_ + first_entry + size_t{4} * (next_ % size_), entry.data(), sizeof entry);
  std::atomic_ref(used_[index_word]).store(++next_);
  finished_some_ = true;
}

bool Queue::owes_interrupt() {
  return std::exchange(finished_some_, false) && (load(available_[flags_word]) & no_interrupt) == 0;
}

}  // namespace berth::vmm
