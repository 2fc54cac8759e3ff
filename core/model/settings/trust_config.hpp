// SPDX-License-Identifier: Apache-2.0
// Whom a daemon trusts, and with what.
#pragma once

#include <berth/operations.hpp>

#include "internal/base64.hpp"
#include "internal/fields.hpp"

namespace berth {

/// How far the operator trusts a node.
enum class Tier { discovered, paired, trusted };
constexpr std::array<std::string_view, 3> names(Tier /*tag*/) { return {"discovered", "paired", "trusted"}; }

inline constexpr const char* service_kind = "service";
inline constexpr const char* job_kind = "job";

/// Permits the work that meets all of its terms. An empty list is no term.
struct TrustRule {
  Strings kinds;
  Strings projects;
  Tier least_tier = Tier::paired;
  Isolation least_isolation = Isolation::none;
  Strings signers;  ///< Any one of them.
};

struct TrustConfig {
  Strings signers;               ///< If there are any, every image needs the signature of one.
  std::vector<TrustRule> rules;  ///< None stands for one with every default.
};

struct ImageSignature {
  std::string signer;
  std::string signature;

  bool operator==(const ImageSignature&) const = default;
  void fields(auto& field) { BERTH_FIELDS(field.required, signer, signature); }
};

/// An Ed25519 public key, in base64.
// One spelling for each key, so that keys can be compared as text. The text may be a secret, so it is not shown.
inline Result<> check_public_key(std::string_view text) {
  const std::string bytes = base64_decode(text).value_or("");
  if (bytes.size() == 32 && base64_encode(bytes) == text) return {};
  return invalid("the value is not a public key: a key is the 44 characters that --identity prints as \"key\"");
}

}  // namespace berth
