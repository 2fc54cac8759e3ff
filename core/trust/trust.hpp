#pragma once

#include <mutex>
#include <set>

#include "core/store/store.hpp"
#include "core/trust/gate.hpp"

namespace berth {

/// A daemon's rules, the signatures that it has seen, and what has been revoked. Any thread.
class Trust {
 public:
  Trust(Store& store, TrustConfig config) : store_(store), config_(std::move(config)) {}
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

  /// Asks the gate too, with the image's signers.
  Result<> permit(Action action, const std::string& digest);

 private:
  Store& store_;
  std::mutex writing_;  ///< Held over a commit, so that readers need not wait for one.
  std::mutex mutex_;
  TrustConfig config_;
  std::map<std::string, std::vector<ImageSignature>> signatures_;
  std::set<std::string> revoked_;
};

}  // namespace berth
