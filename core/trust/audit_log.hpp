// SPDX-License-Identifier: Apache-2.0
// The audit chain as a whole: its newest entries in the store, and those up to a signed checkpoint in an archive.
#pragma once

#include "core/model/settings/controller_config.hpp"
#include "core/trust/audit_archive.hpp"
#include "core/trust/audit_chain.hpp"

namespace berth::trust {

struct ChainVerdict {
  int64_t entries = 0;
  int64_t heads = 0;
  Strings problems;
  int64_t expired = 0;  ///< How many entries have left the archive.

  void fields(auto& field) {
    BERTH_FIELDS(field.always, entries, heads, problems);
    field.optional("expired", expired);
  }
};

/// Any thread, but only one may call archive_oldest().
class AuditLog {
 public:
  /// Gives the standbys a new segment, and tells them the oldest entry that is still kept.
  using Share = std::function<Result<>(const AuditSegment&, int64_t oldest)>;

  AuditLog(store::Store& store, AuditArchive archive) : store_(store), archive_(std::move(archive)) {}

  /// Up to `limit` entries, from this index on.
  [[nodiscard]] Result<std::vector<AuditEntry>> entries(int64_t from, size_t limit) const;
  /// Whether a head is one that these keys signed and the chain lacks.
  [[nodiscard]] Result<bool> is_cut_off(const ChainLink& head, const Strings& keys) const;
  /// Reads the chain, and reports the damage from index `since` on. `heads` are by the node that kept each.
  [[nodiscard]] Result<ChainVerdict> verify(const Strings& keys, const std::map<std::string, ChainLink>& heads,
                                            int64_t since = 1) const;

  /// Moves segments to the archive until the store has little more than `limits.keep` entries up to `head`. Damage is
  /// moved as it is. Returns the head at which there will be more to move.
  [[nodiscard]] Result<int64_t> archive_oldest(int64_t head, const AuditConfig& limits, const AuditSigner& signer,
                                               const Strings& keys, const Share& share) const;

 private:
  [[nodiscard]] Result<store::Rows> rows(int64_t from, size_t limit) const;
  [[nodiscard]] int64_t oldest_that_fits(int64_t oldest, int64_t through, int64_t bytes) const;
  [[nodiscard]] Result<> erase_through(int64_t index) const;

  store::Store& store_;
  AuditArchive archive_;
};

}  // namespace berth::trust
