#include "core/cluster/epoch.hpp"

#include "core/model/identity.hpp"

namespace berth {
namespace {

struct Epoch {
  static constexpr std::string_view kind = "epoch";
  int64_t number = 0;
  void fields(auto& field) { field.required("number", number); }
};

}  // namespace

Result<int64_t> begin_epoch(Store& store, bool restored) {
  const auto stored = BERTH_TRY(store.load<Epoch>());
  const int64_t next = stored.empty() ? 0 : stored.front().number + 1;
  const Epoch epoch{stored.empty() || restored ? std::max(next, now_ms()) : next};
  BERTH_TRY(store.commit({Change::put("self", epoch)}));
  return epoch.number;
}

}  // namespace berth
