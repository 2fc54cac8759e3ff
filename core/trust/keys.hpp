// SPDX-License-Identifier: Apache-2.0
// Ed25519, by OpenSSL. Public keys and signatures are text, in base64.
#pragma once

#include <berth/result.hpp>
#include <memory>

struct evp_pkey_st;

namespace berth::trust {

/// A signature is good for one purpose only.
enum class Purpose { call, reply, audit, image };

/// A private key. Any thread.
class Identity {
 public:
  static Result<Identity> generate();
  /// From PEM, as `openssl genpkey -algorithm ed25519` writes it.
  static Result<Identity> parse(std::string_view pem);
  /// The one in a data folder, made on first use.
  static Result<Identity> of_daemon(const std::string& data_dir);
  static std::string file_in(const std::string& data_dir) { return data_dir + "/identity.pem"; }

  /// Makes it that folder's, unless there is one already.
  Result<> keep_in(const std::string& data_dir) const;

  [[nodiscard]] const std::string& key() const { return key_; }
  [[nodiscard]] const std::string& id() const { return id_; }
  [[nodiscard]] std::string pem() const;
  [[nodiscard]] std::string sign(Purpose purpose, std::string_view text) const;

 private:
  static Result<Identity> from(evp_pkey_st* secret);

  std::shared_ptr<evp_pkey_st> secret_;
  std::string key_;
  std::string id_;
};

/// An X25519 pair, for WireGuard.
struct ExchangeKey {
  std::string secret;
  std::string key;
};
Result<ExchangeKey> make_exchange_key();

std::string id_of_key(const std::string& key);
bool is_signed_by(const std::string& key, Purpose purpose, std::string_view text, const std::string& signature);

}  // namespace berth::trust
