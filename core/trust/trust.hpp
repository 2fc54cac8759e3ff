// core/trust: keys, signatures, the audit log, and what they permit.
#pragma once

#include <mutex>
#include <set>

#include "core/policy/placement/trust_rules.hpp"
#include "core/store/store.hpp"

namespace berth::trust {

/// A daemon's rules, the signatures that it has seen, and what has been revoked. Any thread.
class Trust {
 public:
  Trust(store::Store& store, TrustConfig config) : store_(store), config_(std::move(config)) {}
  Result<> load();
  void configure(TrustConfig config);
  [[nodiscard]] TrustConfig config();

  /// Verifies and keeps them. Those of revoked signers are dropped, so signing an image afresh lets it run again.
  Result<> add_signatures(const std::string& digest, const std::vector<ImageSignature>& signatures);
  std::vector<ImageSignature> signatures(const std::string& digest);
  Strings signers(const std::string& digest);

  /// Each is a digest or a signer's key. It is for good.
  Result<> revoke(const Strings& subjects);
  Strings revoked();
  /// Fails if the digest, or one of its signers, is revoked.
  Result<> check_revocation(const std::string& digest);

  /// Checks the trust rules too, with the image's signers.
  Result<> permit(policy::Action action, const std::string& digest);

 private:
  store::Store& store_;
  std::mutex writing_;  ///< Held over a commit, so that readers need not wait for one.
  std::mutex mutex_;
  TrustConfig config_;
  std::map<std::string, std::vector<ImageSignature>> signatures_;
  std::set<std::string> revoked_;
};

}  // namespace berth::trust
