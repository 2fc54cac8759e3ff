#include "hosts/daemon/page_out.hpp"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <span>

namespace berth {

void page_out_code() {
  const auto visit = [](dl_phdr_info* library, size_t /*size*/, void* /*context*/) {
    const auto page = static_cast<uintptr_t>(::sysconf(_SC_PAGESIZE));
    for (const ElfW(Phdr) & segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0) continue;
      const uintptr_t start = library->dlpi_addr + segment.p_vaddr;
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
      void* first = reinterpret_cast<void*>(start - start % page);
      const size_t size = segment.p_memsz + start % page;
      ::madvise(first, size, MADV_RANDOM);  // Or each page that comes back would bring its neighbours.
      ::madvise(first, size, MADV_PAGEOUT);
    }
    return 0;
  };
  ::dl_iterate_phdr(visit, nullptr);
}

}  // namespace berth
