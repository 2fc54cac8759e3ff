#include "hosts/daemon/memory.hpp"

#include <link.h>
#include <malloc.h>
#include <sys/mman.h>

#include <span>

namespace berth {
namespace {

constexpr std::chrono::seconds trim_interval{10};

// Linking, reading the file and setting libraries up touch most pages of every library, and few are needed again. Those
// that are come back from the disk, once. The kernel leaves alone any that another process has mapped.
void page_out_code() {
  const auto visit = [](dl_phdr_info* library, size_t /*size*/, void* /*context*/) {
    const auto page = static_cast<uintptr_t>(::sysconf(_SC_PAGESIZE));
    for (const ElfW(Phdr) & segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0) continue;
      const uintptr_t start = library->dlpi_addr + segment.p_vaddr;
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
      ::madvise(reinterpret_cast<void*>(start - start % page), segment.p_memsz + start % page, MADV_PAGEOUT);
    }
    return 0;
  };
  ::dl_iterate_phdr(visit, nullptr);
}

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
