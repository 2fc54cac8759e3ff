// SPDX-License-Identifier: Apache-2.0
// What has been revoked, and which tokens hold. A store can be replaced by an older copy, so this is kept outside it
// as well: in a file beside a SQLite database, and by each node of a cluster. Two of them merge by union, and a
// removal outweighs all else.
#pragma once

#include "core/model/record_kinds.hpp"
#include "core/store/store.hpp"
#include "internal/fields.hpp"

namespace berth::trust {

struct Standing {
  std::vector<std::string> revoked;         ///< Digests and signers' keys.
  std::vector<std::string> removed_tokens;  ///< Ids.
  std::vector<std::string> valid_tokens;

  void fields(auto& field) { BERTH_FIELDS(field.optional, revoked, removed_tokens, valid_tokens); }
};

/// A controller's, as a node keeps it.
struct SignedStanding {
  static constexpr std::string_view kind = record_kinds::standing;

  std::string text;  ///< A Standing.
  std::string signer;
  std::string signature;

  [[nodiscard]] std::string signed_text() const { return "standing " + text; }

  void fields(auto& field) { BERTH_FIELDS(field.required, text, signer, signature); }
};

/// The store's own record of tokens that do not work.
struct TokenStates {
  static constexpr std::string_view kind = record_kinds::token_states;

  std::vector<std::string> removed;
  /// They come from a backup, and no standing has yet shown that they were not removed after it.
  std::vector<std::string> suspended;
  std::string backup_signer;  ///< The key of the controller that made that backup.

  void fields(auto& field) { BERTH_FIELDS(field.optional, removed, suspended, backup_signer); }
};

inline std::string standing_file_in(const std::string& data_dir) { return data_dir + "/revocations.json"; }

}  // namespace berth::trust
