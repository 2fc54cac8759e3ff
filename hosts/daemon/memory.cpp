#include "hosts/daemon/memory.hpp"

#include <malloc.h>

#include "hosts/daemon/page_out.hpp"

namespace berth {
namespace {

constexpr std::chrono::seconds trim_interval{10};

void trim_soon(EventLoop& loop, bool first) {
  static auto& timer = *new EventLoop::Ticket();
  timer = loop.after(trim_interval, [&loop, first] {
    ::malloc_trim(0);
    if (first) page_out_code();
    trim_soon(loop, false);
  });
}

}  // namespace

void keep_memory_small(EventLoop& loop) { trim_soon(loop, true); }

void bound_heaps() {
  ::mallopt(M_TRIM_THRESHOLD, 512 << 10);
  ::mallopt(M_MMAP_THRESHOLD, 4 << 20);
}

}  // namespace berth
