#include "core/trust/audit_chain.hpp"

#include <atomic>
#include <thread>

#include "core/base/digest.hpp"
#include "core/trust/keys.hpp"
#include "support/text.hpp"

namespace berth::trust {
namespace {

constexpr size_t page_size = 1000;
constexpr size_t most_problems = 100;

/// Keys sort as their indexes do.
std::string key_of(int64_t index) {
  const std::string digits = cat(index);
  return std::string(19 - digits.size(), '0') + digits;
}

struct HeadHint {
  static constexpr std::string_view kind = record_kinds::audit_head;
  int64_t index = 0;
  void fields(auto& field) { field.required("index", index); }
};

bool is_genuine(const ChainLink& link, const Strings& keys) {
  return contains(keys, link.signer) && is_signed_by(link.signer, Purpose::audit, link.signed_text(), link.signature);
}

struct Verifier {
  const Strings& keys;
  int64_t since;
  ChainVerdict verdict;
  int64_t last_place = 0;
  std::string last_digest;

  void take(const std::string& key, const std::string& value) {
    const int64_t place = parse_integer<int64_t>(key).value_or(0);
    const bool follows = place == last_place + 1;
    if (place > last_place + 1)
      report(place - 1, "was removed",
             place == last_place + 2 ? "" : cat(", with the ", place - last_place - 2, " before it"));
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
    if (entry->event == chain_cut_event) report(place, "records that ", entry->detail);
  }

  void report(int64_t index, const auto&... problem) {
    if (index >= since && verdict.problems.size() < most_problems)
      verdict.problems.push_back(cat("entry ", index, ' ', problem...));
  }
};

}  // namespace

// Damage is for verify_chain() to report. It must not keep a controller from going on after it.
Result<ChainLink> load_chain_head(store::Store& store) {
  const auto hints = BERTH_TRY(store.load<HeadHint>());
  store::Rows last = BERTH_TRY(
      store.read(ChainLink::kind, {key_of(hints.empty() ? 0 : std::max<int64_t>(hints[0].index, 0)), 1, true}));
  if (last.empty()) last = BERTH_TRY(store.read(ChainLink::kind, {.limit = 1, .backwards = true}));
  if (last.empty()) return ChainLink{};
  ChainLink head = parse_as<ChainLink>(last[0].second).value_or({});
  const auto index = parse_integer<int64_t>(last[0].first);
  if (!index || *index < 1) return invalid("the audit chain has an entry under the key ", quote(last[0].first));
  head.index = *index;
  head.text.clear();
  return head;
}

ChainLink append_entry(ChainLink& head, AuditEvent event, int64_t time_ms, const std::string& signer) {
  std::string text = to_json(AuditEntry{std::move(event), head.index + 1, time_ms, head.digest, signer}).text();
  head = {head.index + 1, digest_of(text), signer};
  ChainLink link = head;
  link.text = std::move(text);
  return link;
}

// Signing is most of what a decision costs, and no entry's digest covers another's signature.
store::Changes sign_entries(std::vector<ChainLink> entries, ChainLink& head, const AuditSigner& signer) {
  constexpr size_t entries_worth_a_thread = 32;
  static const size_t cores = std::thread::hardware_concurrency();
  const size_t shares = std::min(entries.size() / entries_worth_a_thread, cores);
  store::Changes changes(entries.size());
  std::atomic<size_t> next = 0;
  const auto sign_some = [&] {
    for (size_t index = 0; (index = next++) < entries.size();) {
      entries[index].signature = signer.sign(entries[index].signed_text());
      changes[index] = store::Change::put(key_of(entries[index].index), entries[index]);
    }
  };
  std::vector<std::jthread> others;
  while (others.size() + 1 < shares) others.emplace_back(sign_some);
  sign_some();
  others.clear();
  if (!entries.empty()) head.signature = entries.back().signature;
  return changes;
}

store::Change note_head(const ChainLink& head) { return store::Change::put("self", HeadHint{head.index}); }

Result<std::vector<AuditEntry>> read_entries(store::Store& store, int64_t from, size_t limit) {
  std::vector<AuditEntry> entries;
  const auto rows = BERTH_TRY(store.read(ChainLink::kind, {key_of(std::max<int64_t>(from, 0)), limit}));
  for (const auto& [key, value] : rows) {
    const AuditEntry damaged{{.event = "damaged"}, parse_integer<int64_t>(key).value_or(0)};
    entries.push_back(parse_as<AuditEntry>(parse_as<ChainLink>(value).value_or({}).text).value_or(damaged));
  }
  return entries;
}

Result<bool> is_cut_off(store::Store& store, const ChainLink& head, const Strings& keys) {
  if (head.index < 1 || !is_genuine(head, keys)) return false;
  const auto rows = BERTH_TRY(store.read(ChainLink::kind, {key_of(head.index), 1}));
  return rows.empty() || parse_as<ChainLink>(rows[0].second).value_or({}).digest != head.digest;
}

Result<ChainVerdict> verify_chain(store::Store& store, const Strings& keys,
                                  const std::map<std::string, ChainLink>& heads, int64_t since) {
  Verifier verifier{keys, since};
  for (std::string from;;) {
    const auto rows = BERTH_TRY(store.read(ChainLink::kind, {from, page_size}));
    for (const auto& [key, value] : rows) verifier.take(key, value);
    if (rows.size() < page_size) break;
    from = rows.back().first + ' ';
  }
  for (const auto& [node, head] : heads) {
    ++verifier.verdict.heads;
    if (BERTH_TRY(is_cut_off(store, head, keys)))
      verifier.report(head.index, "was cut off: node ", node, " holds it, signed, and the chain does not");
  }
  return verifier.verdict;
}

}  // namespace berth::trust
