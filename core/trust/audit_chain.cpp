// SPDX-License-Identifier: Apache-2.0
#include "core/trust/audit_chain.hpp"

#include <atomic>
#include <thread>

#include "core/base/digest.hpp"
#include "support/text.hpp"

namespace berth::trust {
namespace {

struct HeadHint {
  static constexpr std::string_view kind = record_kinds::audit_head;
  int64_t index = 0;
  void fields(auto& field) { field.required("index", index); }
};

}  // namespace

std::string key_of_entry(int64_t index) {
  const std::string digits = cat(index);
  return std::string(19 - digits.size(), '0') + digits;
}

Result<ChainCheckpoint> load_checkpoint(store::Store& store) {
  const auto stored = BERTH_TRY(store.load<ChainCheckpoint>());
  return stored.empty() ? ChainCheckpoint{} : stored.front();
}

// Damage is for AuditLog::verify() to report. It must not keep a controller from going on after it.
Result<ChainLink> load_chain_head(store::Store& store) {
  const auto hints = BERTH_TRY(store.load<HeadHint>());
  store::Rows last = BERTH_TRY(
      store.read(ChainLink::kind, {key_of_entry(hints.empty() ? 0 : std::max<int64_t>(hints[0].index, 0)), 1, true}));
  if (last.empty()) last = BERTH_TRY(store.read(ChainLink::kind, {.limit = 1, .backwards = true}));
  const ChainCheckpoint checkpoint = BERTH_TRY(load_checkpoint(store));
  if (last.empty()) return ChainLink{checkpoint.index, checkpoint.digest};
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
      changes[index] = store::Change::put(key_of_entry(entries[index].index), entries[index]);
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

}  // namespace berth::trust
