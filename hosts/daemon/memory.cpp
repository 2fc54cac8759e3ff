#include "hosts/daemon/memory.hpp"

#include <malloc.h>

namespace berth {

void keep_memory_small(EventLoop& loop) {
  constexpr std::chrono::seconds trim_interval{10};
  static auto& timer = *new EventLoop::Ticket();
  timer = loop.after(trim_interval, [&loop] {
    ::malloc_trim(0);
    keep_memory_small(loop);
  });
}

void bound_heaps() {
  ::mallopt(M_TRIM_THRESHOLD, 512 << 10);
  ::mallopt(M_MMAP_THRESHOLD, 4 << 20);
}

}  // namespace berth
