// SPDX-License-Identifier: Apache-2.0
// core/trust: keys, signatures, the audit log, and what they permit.
#pragma once

#include <mutex>
#include <set>

#include "core/policy/placement/trust_rules.hpp"
#include "core/trust/standing.hpp"

namespace berth::trust {

/// A daemon's rules, the signatures that it has seen, and what has been revoked. Any thread.
class Trust {
 public:
  /// It keeps its standing in `standing_file` too, if one is named.
  Trust(store::Store& store, TrustConfig config, std::string standing_file = {})
      : store_(store), standing_file_(std::move(standing_file)), config_(std::move(config)) {}
  /// Changes nothing.
  Result<> load();
  /// Takes in what the file knows and the store does not, as after a restore, and brings the file up to date.
  Result<> recover();
  void configure(TrustConfig config);
  [[nodiscard]] TrustConfig config();

  /// Verifies and keeps them. Those of revoked signers are dropped, so signing an image afresh lets it run again.
  Result<> add_signatures(const std::string& digest, const std::vector<ImageSignature>& signatures);
  std::vector<ImageSignature> signatures(const std::string& digest);
  Strings signers(const std::string& digest);

  /// Each is a digest or a signer's key. It is for good.
  Result<> revoke(const Strings& subjects);
  Strings revoked();
  enum class TokenState { valid, suspended, removed };
  TokenState state_of_token(const std::string& id);
  Standing standing();
  /// It grows whenever the standing changes, and is zero for as long as that is empty.
  uint64_t standing_version();
  /// Adds to the standing. A suspended token stays so until resume_tokens().
  Result<> merge(const Standing& other);
  /// Ends the suspension of the tokens that a standing has named as valid. Returns how many those are.
  Result<size_t> resume_tokens();
  /// The key of the controller whose backup the store was restored from, if it was.
  std::string backup_signer();

  /// Fails if the digest, or one of its signers, is revoked.
  Result<> check_revocation(const std::string& digest);

  /// Checks the trust rules too, with the image's signers.
  Result<> permit(policy::Action action, const std::string& digest);

 private:
  void save_standing();

  store::Store& store_;
  const std::string standing_file_;
  std::mutex writing_;  ///< Held over a commit, so that readers need not wait for one.
  std::mutex mutex_;
  TrustConfig config_;
  std::map<std::string, std::vector<ImageSignature>> signatures_;
  std::set<std::string> revoked_;
  TokenStates tokens_;
  std::set<std::string> valid_tokens_;
  uint64_t standing_version_ = 0;
};

}  // namespace berth::trust
