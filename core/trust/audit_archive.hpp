// SPDX-License-Identifier: Apache-2.0
// The older entries of the audit log, in files of a folder. A segment is named FIRST-LAST-DIGEST.zst, after the indexes
// that it covers and the start of its content's digest. It is zstd, and has a line for each entry: its key, a tab, and
// the ChainLink as it was stored.
#pragma once

#include "core/store/store.hpp"

namespace berth::trust {

struct AuditSegment {
  std::string name;
  int64_t first = 0;
  int64_t last = 0;

  /// None if that is no segment's name.
  static std::optional<AuditSegment> named(const std::string& name);
  [[nodiscard]] bool overlaps(const AuditSegment& other) const { return first <= other.last && other.first <= last; }
};

/// Any thread.
class AuditArchive {
 public:
  /// With an empty path it has no segments.
  explicit AuditArchive(std::string folder) : folder_(std::move(folder)) {}
  static std::string folder_in(const std::string& data_dir) { return data_dir + "/audit"; }

  /// Oldest first.
  [[nodiscard]] std::vector<AuditSegment> segments() const;
  [[nodiscard]] std::string path_of(const AuditSegment& segment) const { return cat(folder_, '/', segment.name); }
  [[nodiscard]] Result<store::Rows> read(const AuditSegment& segment) const;

  [[nodiscard]] Result<AuditSegment> add(int64_t first, int64_t last, const store::Rows& rows) const;
  /// Checks and stores a segment's file. Others for the same entries, which come from a history that a restore has
  /// undone, move to the folder `superseded`.
  [[nodiscard]] Result<> put(const AuditSegment& segment, std::string_view packed) const;
  /// Deletes the segments that end before this entry.
  void remove_before(int64_t index) const;

 private:
  std::string folder_;
};

}  // namespace berth::trust
