#pragma once

#include "core/store/store.hpp"

namespace berth {

/// Where a store's records rest. It is used by one thread at a time, and may block.
class Backing {
 public:
  virtual ~Backing() = default;
  /// All of the changes, in order and durably, or none.
  virtual Result<> apply(const Changes& changes) = 0;
  virtual Result<Rows> fetch(std::string_view kind, const Range& range) = 0;
};

/// A store with a thread of its own, on which writes that wait at the same time share one commit.
std::unique_ptr<Store> make_batching_store(std::unique_ptr<Backing> backing);

}  // namespace berth
