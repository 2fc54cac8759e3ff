// SPDX-License-Identifier: Apache-2.0
#include "core/trust/audit_log.hpp"

#include <sys/stat.h>

#include "core/base/digest.hpp"
#include "core/trust/keys.hpp"
#include "support/text.hpp"

namespace berth::trust {
namespace {

constexpr size_t page_size = 1000;
constexpr size_t most_problems = 100;
constexpr int64_t most_segment_entries = 1000;
/// Few enough for one of etcd's transactions, so that decisions wait only briefly.
constexpr size_t erased_at_once = 100;

/// For a ChainLink or a ChainCheckpoint.
bool is_genuine(const auto& link, const Strings& keys) {
  return contains(keys, link.signer) && is_signed_by(link.signer, Purpose::audit, link.signed_text(), link.signature);
}

struct Verifier {
  const Strings& keys;
  int64_t since;
  const ChainCheckpoint& checkpoint;
  ChainVerdict verdict;
  int64_t last_place = 0;
  std::string last_digest;

  void take(const std::string& key, const std::string& value) {
    const int64_t place = parse_integer<int64_t>(key).value_or(0);
    const bool follows = place == last_place + 1;
    report_gap_before(place);
    last_place = std::max(place, last_place);
    ++verdict.entries;
    const auto link = parse_as<ChainLink>(value);
    const auto entry = link ? parse_as<AuditEntry>(link->text) : link.error();
    const std::string before = std::exchange(last_digest, "");
    if (!entry || digest_of(link->text) != link->digest) return report(last_place, "was edited");
    if (!contains(keys, link->signer)) return report(last_place, "is signed by a key that is no controller's");
    if (!is_genuine(*link, keys)) return report(last_place, "was edited: its signature is wrong");
    if (link->index != place) return report(last_place, "is out of order: it was written as entry ", link->index);
    last_digest = link->digest;
    // After an entry that is damaged itself, a broken link is no news.
    if (follows && !before.empty() && entry->previous != before) report(place, "does not follow the one before it");
    if (place == checkpoint.index && link->digest != checkpoint.digest) report(place, "is not the checkpoint's");
    if (entry->event == chain_cut_event) report(place, "records that ", entry->detail);
  }

  void report_gap_before(int64_t place) {
    if (place <= last_place + 1) return;
    report(place - 1, place - 1 <= checkpoint.index ? "is missing from the archive, or damaged there" : "was removed",
           place == last_place + 2 ? "" : cat(", with the ", place - last_place - 2, " before it"));
  }

  void report(int64_t index, const auto&... problem) {
    if (index >= since && verdict.problems.size() < most_problems)
      verdict.problems.push_back(cat("entry ", index, ' ', problem...));
  }
};

}  // namespace

// An entry is in the archive before the checkpoint passes it, and leaves the store only after that. So a read of the
// store is whole if the checkpoint has not reached it by then.
Result<store::Rows> AuditLog::rows(int64_t from, size_t limit) const {
  store::Rows found;
  for (int64_t archived = BERTH_TRY(load_checkpoint(store_)).index; found.size() < limit;) {
    for (const AuditSegment& segment : from <= archived ? archive_.segments() : std::vector<AuditSegment>()) {
      if (segment.last < from || segment.last > archived || found.size() == limit) continue;
      for (auto& row : archive_.read(segment).value_or({})) {
        if (row.first >= key_of_entry(from) && found.size() < limit) found.push_back(std::move(row));
      }
    }
    if (found.size() == limit) break;
    from = std::max(from, archived + 1);
    const store::Rows stored = BERTH_TRY(store_.read(ChainLink::kind, {key_of_entry(from), limit - found.size()}));
    archived = BERTH_TRY(load_checkpoint(store_)).index;
    if (archived >= from) continue;
    found.insert(found.end(), stored.begin(), stored.end());
    break;
  }
  return found;
}

Result<std::vector<AuditEntry>> AuditLog::entries(int64_t from, size_t limit) const {
  std::vector<AuditEntry> found;
  const store::Rows stored = BERTH_TRY(rows(std::max<int64_t>(from, 0), limit));
  for (const auto& [key, value] : stored) {
    const AuditEntry damaged{{.event = "damaged"}, parse_integer<int64_t>(key).value_or(0)};
    found.push_back(parse_as<AuditEntry>(parse_as<ChainLink>(value).value_or({}).text).value_or(damaged));
  }
  return found;
}

Result<bool> AuditLog::is_cut_off(const ChainLink& head, const Strings& keys) const {
  if (head.index < 1 || !is_genuine(head, keys)) return false;
  const store::Rows found = BERTH_TRY(rows(head.index, 1));
  if (!found.empty() && found[0].first == key_of_entry(head.index))
    return parse_as<ChainLink>(found[0].second).value_or({}).digest != head.digest;
  return head.index > BERTH_TRY(load_checkpoint(store_)).index;
}

Result<ChainVerdict> AuditLog::verify(const Strings& keys, const std::map<std::string, ChainLink>& heads,
                                      int64_t since) const {
  const ChainCheckpoint checkpoint = BERTH_TRY(load_checkpoint(store_));
  Verifier verifier{keys, since, checkpoint, {.expired = checkpoint.oldest - 1}};
  if (checkpoint.index > 0 && !is_genuine(checkpoint, keys))
    verifier.report(checkpoint.index, "has a checkpoint that no controller's key has signed");
  // The archive can be long, so what is not asked about is not read.
  int64_t from = std::max(checkpoint.oldest, std::min(since - 1, checkpoint.index));
  verifier.last_place = from - 1;
  for (bool more = true; more; from = std::max(from, verifier.last_place) + 1) {
    const store::Rows page = BERTH_TRY(rows(from, page_size));
    for (const auto& [key, value] : page) verifier.take(key, value);
    more = page.size() == page_size && verifier.last_place >= from;
  }
  verifier.report_gap_before(checkpoint.index + 1);
  for (const auto& [node, head] : heads) {
    ++verifier.verdict.heads;
    if (BERTH_TRY(is_cut_off(head, keys)))
      verifier.report(head.index, "was cut off: node ", node, " holds it, signed, and the chain does not");
  }
  return verifier.verdict;
}

// The newest segment always stays.
int64_t AuditLog::oldest_that_fits(int64_t oldest, int64_t through, int64_t bytes) const {
  const std::vector<AuditSegment> segments = archive_.segments();
  for (auto segment = segments.rbegin(); segment != segments.rend(); ++segment) {
    struct stat file {};
    if (segment->last > through || ::stat(archive_.path_of(*segment).c_str(), &file) != 0) continue;
    bytes -= file.st_size;
    if (bytes < 0 && segment->last < through) return std::max(oldest, segment->last + 1);
  }
  return oldest;
}

Result<> AuditLog::erase_through(int64_t index) const {
  for (;;) {
    store::Changes changes;
    const store::Rows oldest = BERTH_TRY(store_.read(ChainLink::kind, {key_of_entry(1), erased_at_once}));
    for (const auto& [key, value] : oldest) {
      if (key <= key_of_entry(index)) changes.push_back(store::Change::erase<ChainLink>(key));
    }
    if (changes.empty()) return {};
    BERTH_TRY(store_.commit(std::move(changes)));
  }
}

Result<int64_t> AuditLog::archive_oldest(int64_t head, const AuditConfig& limits, const AuditSigner& signer,
                                         const Strings& keys, const Share& share) const {
  const int64_t length = std::clamp<int64_t>(limits.keep / 10, 1, most_segment_entries);
  ChainCheckpoint checkpoint = BERTH_TRY(load_checkpoint(store_));
  // Signing it afresh would make good its claim that entries have expired.
  if (checkpoint.oldest > 1 && !is_genuine(checkpoint, keys)) checkpoint.oldest = 1;
  for (;;) {
    BERTH_TRY(erase_through(checkpoint.index));
    const int64_t last = checkpoint.index + length;
    if (head < last + limits.keep) return last + limits.keep;
    const store::Range range{key_of_entry(checkpoint.index + 1), static_cast<size_t>(length)};
    store::Rows moved = BERTH_TRY(store_.read(ChainLink::kind, range));
    std::erase_if(moved, [last](const auto& row) { return row.first > key_of_entry(last); });
    const AuditSegment segment = BERTH_TRY(archive_.add(checkpoint.index + 1, last, moved));
    checkpoint = {last, moved.empty() ? "" : parse_as<ChainLink>(moved.back().second).value_or({}).digest,
                  oldest_that_fits(checkpoint.oldest, last, limits.archive_bytes), signer.key};
    checkpoint.signature = signer.sign(checkpoint.signed_text());
    if (share) BERTH_TRY(share(segment, BERTH_TRY(load_checkpoint(store_)).oldest));
    BERTH_TRY(store_.commit({store::Change::put("self", checkpoint)}));
    archive_.remove_before(checkpoint.oldest);
  }
}

}  // namespace berth::trust
