// SPDX-License-Identifier: Apache-2.0
// A node obeys no call from an epoch before the latest that it has seen. Each leader raises it by one. A store that is
// new or restored takes the time in milliseconds instead, which no count of leaders in an earlier store can have
// passed.
#pragma once

#include "core/model/record_kinds.hpp"
#include "core/store/store.hpp"

namespace berth::controller {

struct Epoch {
  static constexpr std::string_view kind = record_kinds::epoch;
  int64_t number = 0;
  void fields(auto& field) { field.required("number", number); }
};

/// Stores the next, and returns it.
Result<int64_t> begin_epoch(store::Store& store);
store::Change epoch_after_restore(const store::Changes& records);

}  // namespace berth::controller
