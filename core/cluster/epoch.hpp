#pragma once

#include "core/store/store.hpp"

namespace berth {

/// Raises the store's epoch by one and returns it. A store that has none, or has been `restored`, takes the time in
/// milliseconds instead: no count of leaders from an earlier store can have passed that.
Result<int64_t> begin_epoch(Store& store, bool restored = false);

}  // namespace berth
