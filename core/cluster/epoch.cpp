#include "core/cluster/epoch.hpp"

#include "core/model/identity.hpp"

namespace berth {

Result<int64_t> begin_epoch(Store& store) {
  const auto stored = BERTH_TRY(store.load<Epoch>());
  const Epoch epoch{stored.empty() ? now_ms() : stored.front().number + 1};
  BERTH_TRY(store.commit({Change::put("self", epoch)}));
  return epoch.number;
}

Change epoch_after_restore(const Changes& records) {
  int64_t number = now_ms();
  for (const Change& record : records) {
    if (record.kind == Epoch::kind) number = std::max(number, parse_as<Epoch>(*record.value).value_or({}).number + 1);
  }
  return Change::put("self", Epoch{number});
}

}  // namespace berth
