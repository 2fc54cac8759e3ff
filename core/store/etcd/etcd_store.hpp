// SPDX-License-Identifier: Apache-2.0
// A Store on etcd. Under the prefix it keeps:
//
//   format              the version of this layout and of the records' schema
//   records/KIND/KEY    "=" and the value, or "#" and how many parts the value is in
//   parts/KIND/KEY/N    those parts
//   last-write          a token of the latest transaction
//   journal/N, sealed   a commit too large for one transaction: its transactions, and the mark that all are there
#pragma once

#include "core/store/etcd/etcd.hpp"
#include "core/store/migrations.hpp"

namespace berth::store {

/// The right to write: a key that exists for as long as its holder's lease does.
struct LeaderLease {
  std::string key;
  int64_t created = 0;
  /// Called, on any thread, when the store can no longer be sure that it is the one writer, or of what it wrote. Every
  /// write fails from then on.
  std::function<void()> lost;
};

/// Finishes or discards what an earlier holder left half done, and then migrates an older store in one commit. One that
/// is newer is refused, untouched.
Result<std::unique_ptr<Store>> open_etcd_store(Etcd& etcd, LeaderLease leader_lease,
                                               const Migrations& migrations = released_migrations());
/// Changes nothing.
Result<> check_etcd_store(Etcd& etcd);
/// The id of the key that the records are encrypted with. None if they are not yet.
Result<std::optional<std::string>> key_id_of_etcd_store(Etcd& etcd);
/// It migrates nothing, and is safe beside a leader.
Result<Snapshot> dump_etcd_store(Etcd& etcd);

}  // namespace berth::store
