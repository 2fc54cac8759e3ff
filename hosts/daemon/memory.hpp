#pragma once

#include "core/base/event_loop.hpp"

namespace berth {

/// Before any thread starts. Left alone, glibc lets each thread's heap keep twice the largest block that was ever
/// freed.
void bound_heaps();

/// Gives back to the system, from now on, the heap that a daemon has freed.
void keep_memory_small(EventLoop& loop);

}  // namespace berth
