#pragma once

#include "support/event_loop.hpp"

namespace berth {

/// Before any thread starts. Left alone, glibc lets each thread's heap keep twice the largest block that was ever
/// freed.
void bound_heaps();

/// Gives back to the system, from now on, the memory that a daemon has finished with: freed heap, and the code that
/// only start-up ran.
void keep_memory_small(EventLoop& loop);

}  // namespace berth
