// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/store/store.hpp"

namespace berth::store {

/// A store of its own inside another, whose kinds it puts a prefix on.
class PrefixedStore : public Store {
 public:
  PrefixedStore(Store& outer, std::string prefix) : outer_(outer), prefix_(std::move(prefix)) {}

  void write(Changes changes, Done done) override { outer_.write(prefixed(std::move(changes)), std::move(done)); }
  void write_lazily(Changes changes) override { outer_.write_lazily(prefixed(std::move(changes))); }
  Result<Rows> read(std::string_view kind, const Range& range) override {
    return outer_.read(cat(prefix_, kind), range);
  }

 private:
  [[nodiscard]] Changes prefixed(Changes changes) const {
    for (Change& change : changes) change.kind.insert(0, prefix_);
    return changes;
  }

  Store& outer_;
  std::string prefix_;
};

}  // namespace berth::store
