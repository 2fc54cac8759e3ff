// SPDX-License-Identifier: Apache-2.0
#include "core/controller/ha/epoch.hpp"

#include "core/base/clock.hpp"

namespace berth::controller {

Result<int64_t> begin_epoch(store::Store& store) {
  const auto stored = BERTH_TRY(store.load<Epoch>());
  const Epoch epoch{stored.empty() ? now_ms() : stored.front().number + 1};
  BERTH_TRY(store.commit({store::Change::put("self", epoch)}));
  return epoch.number;
}

store::Change epoch_after_restore(const store::Changes& records) {
  int64_t number = now_ms();
  for (const store::Change& record : records) {
    if (record.kind == Epoch::kind) number = std::max(number, parse_as<Epoch>(*record.value).value_or({}).number + 1);
  }
  return store::Change::put("self", Epoch{number});
}

}  // namespace berth::controller
