// SPDX-License-Identifier: Apache-2.0
// Signed calls and replies. A sealed message is its signature, a line break, and the JSON text that was signed.
#pragma once

#include <set>

#include "core/trust/keys.hpp"
#include "internal/fields.hpp"
#include "support/json.hpp"

namespace berth::trust {

inline constexpr int node_protocol_version = 1;
/// Also how far apart two clocks may be.
inline constexpr int64_t call_lifetime_ms = 60'000;

/// Its body, like a receipt's, can be large, so it is not among the fields: seal() and ReplayGuard::admit() move it.
struct Envelope {
  int version = node_protocol_version;
  std::string sender;     ///< A public key.
  std::string addressee;  ///< An id.
  std::string session;    ///< The addressee's, which is new each time that it starts.
  std::string method;
  std::string nonce;
  int64_t expires_ms = 0;
  std::string decision;
  int64_t epoch = 0;
  Json body;

  void fields(auto& field) {
    BERTH_FIELDS(field.required, version, sender, addressee);
    field.optional("session", session);
    BERTH_FIELDS(field.required, method, nonce, expires_ms);
    BERTH_FIELDS(field.optional, decision, epoch);
  }
};

struct Receipt {
  std::string call;  ///< The digest of the sealed call.
  std::string session;
  bool admitted = false;  ///< The envelope was in order, so an error is the method's own.
  std::string code;
  std::string error;
  Json body;

  void fields(auto& field) {
    BERTH_FIELDS(field.required, call, session);
    field.always("admitted", admitted);
    BERTH_FIELDS(field.optional, code, error);
  }
};

std::string seal(const Identity& signer, Purpose purpose, const std::string& text);
std::string seal(const Identity& signer, Envelope call);
std::string seal(const Identity& signer, Receipt reply);
/// The text, if that key signed it.
Result<std::string_view> unseal(const std::string& key, Purpose purpose, std::string_view sealed);
/// Also checks that it answers this very call.
Result<Receipt> open_receipt(const std::string& key, std::string_view sealed_call, std::string_view sealed_receipt);

/// Lets each call in at most once. Nonces are remembered only in memory, and only until their calls expire: a call from
/// before a restart names another session.
class ReplayGuard {
 public:
  explicit ReplayGuard(std::string own_id);

  [[nodiscard]] const std::string& session() const { return session_; }
  /// `caller` is the key that the transport proved.
  Result<Envelope> admit(const std::string& caller, std::string_view sealed, int64_t now_ms);

 private:
  std::string id_;
  std::string session_;
  std::set<std::pair<int64_t, std::string>> seen_;  ///< By expiry.
  int64_t forgotten_through_ms_ = 0;                ///< So that setting the clock back revives none.
};

}  // namespace berth::trust
