// A Store on etcd. Under the prefix it keeps:
//
//   format              the layout's version
//   records/KIND/KEY    "=" and the value, or "#" and how many parts the value is in
//   parts/KIND/KEY/N    those parts
//   last-write          a token of the latest transaction
//   journal/N, sealed   a commit too large for one transaction: its transactions, and the mark that all are there
#pragma once

#include "core/store/etcd.hpp"

namespace berth {

/// The right to write: a key that exists for as long as its holder's lease does.
struct Tenure {
  std::string key;
  int64_t created = 0;
  /// Called, on any thread, when the store can no longer be sure that it is the one writer, or of what it wrote. Every
  /// write fails from then on.
  std::function<void()> lost;
};

/// Finishes or discards what an earlier holder left half done. A layout that is newer is refused, untouched.
Result<std::unique_ptr<Store>> open_etcd_store(Etcd& etcd, Tenure tenure);
/// Changes nothing.
Result<> check_etcd_store(Etcd& etcd);
/// Every record, as it was at one moment. It is safe beside a leader.
Result<Changes> dump_etcd_store(Etcd& etcd);

}  // namespace berth
