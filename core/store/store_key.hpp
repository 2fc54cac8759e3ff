// SPDX-License-Identifier: Apache-2.0
// The key that records are encrypted with: AES-256-GCM, by OpenSSL. An encrypted value is text:
//
//   gcm:ID:BASE64      ID names the key; BASE64 has a random nonce of 12 bytes, the ciphertext, and a tag of 16
#pragma once

#include <berth/result.hpp>
#include <memory>

struct evp_cipher_st;

namespace berth::store {

/// Any thread.
class StoreKey {
 public:
  static Result<StoreKey> generate();
  /// From 32 bytes in base64, as `openssl rand -base64 32` writes them.
  static Result<StoreKey> parse(std::string_view text);
  /// The id of the key that a value is encrypted with, if it is.
  static std::optional<std::string> id_in(std::string_view value);

  /// It is no secret.
  [[nodiscard]] const std::string& id() const { return id_; }
  [[nodiscard]] std::string text() const;

  /// The result decrypts only under the same `name`, so one value cannot be passed off as another.
  [[nodiscard]] std::string encrypt(std::string_view name, std::string_view plain) const;
  [[nodiscard]] Result<std::string> decrypt(std::string_view name, std::string_view value) const;

 private:
  static Result<StoreKey> from(std::string bytes);

  std::string bytes_;
  std::string id_;
  std::shared_ptr<evp_cipher_st> cipher_;
};

}  // namespace berth::store
