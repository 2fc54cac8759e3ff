// SPDX-License-Identifier: Apache-2.0
// A controller's record of all that it decided. Each entry is signed, and holds the digest of the one before it.
#pragma once

#include "core/model/record_kinds.hpp"
#include "core/model/settings/trust_config.hpp"
#include "core/store/store.hpp"

namespace berth::trust {

struct AuditEvent {
  std::string event;
  std::string decision;
  std::string project;
  std::string subject;
  std::string node;
  std::string detail;
  std::string actor;  ///< Who asked. What the controller does unasked has none.

  void fields(auto& field) {
    field.required("event", event);
    BERTH_FIELDS(field.optional, decision, project, subject, node, detail, actor);
  }
};

/// Audited when a node shows a head that the chain lacks, since that node's head is then replaced.
inline constexpr const char* chain_cut_event = "chain.cut";

struct AuditEntry : AuditEvent {
  int64_t index = 0;  ///< From 1.
  int64_t time_ms = 0;
  std::string previous;
  std::string signer;

  void fields(auto& field) {
    BERTH_FIELDS(field.required, index, time_ms);
    AuditEvent::fields(field);
    field.always("previous", previous);
    field.required("signer", signer);
  }
};

/// An entry as it is stored, and as a node keeps the latest. What is signed is its index and its text's digest.
struct ChainLink {
  static constexpr std::string_view kind = record_kinds::audit;

  int64_t index = 0;
  std::string digest;
  std::string signer;
  std::string signature;
  std::string text;  ///< An AuditEntry. A node is not shown it.

  [[nodiscard]] std::string signed_text() const { return cat(index, ' ', digest); }

  void fields(auto& field) {
    BERTH_FIELDS(field.required, index, digest, signer, signature);
    field.optional("text", text);
  }
};

/// Says that the entries up to `index` have left the store for the archive, which keeps them from `oldest` on.
struct ChainCheckpoint {
  static constexpr std::string_view kind = record_kinds::audit_checkpoint;

  int64_t index = 0;
  std::string digest;  ///< Of that entry.
  int64_t oldest = 1;
  std::string signer;
  std::string signature;

  [[nodiscard]] std::string signed_text() const { return cat("checkpoint ", index, ' ', digest, ' ', oldest); }

  void fields(auto& field) { BERTH_FIELDS(field.required, index, digest, oldest, signer, signature); }
};

struct AuditSigner {
  std::string key;
  std::function<std::string(std::string_view text)> sign;  ///< From several threads at once.
};

/// Keys sort as their indexes do.
std::string key_of_entry(int64_t index);
/// With an index of zero when nothing is archived.
Result<ChainCheckpoint> load_checkpoint(store::Store& store);
/// With an index of zero when the chain is empty.
Result<ChainLink> load_chain_head(store::Store& store);
/// Moves `head` on, and returns the entry. Neither is signed yet.
ChainLink append_entry(ChainLink& head, AuditEvent event, int64_t time_ms, const std::string& signer);
/// Signs the entries that lead up to `head`, and it, and returns the changes that store them.
store::Changes sign_entries(std::vector<ChainLink> entries, ChainLink& head, const AuditSigner& signer);
/// Tells load_chain_head() where to look. Without it a store may have to sort the whole chain.
store::Change note_head(const ChainLink& head);

}  // namespace berth::trust
