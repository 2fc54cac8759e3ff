// SPDX-License-Identifier: Apache-2.0
#include "core/trust/keys.hpp"

#include <openssl/evp.h>
#include <openssl/pem.h>

#include "core/base/digest.hpp"
#include "core/store/durable_file.hpp"
#include "internal/base64.hpp"
#include "support/files.hpp"

namespace berth::trust {
namespace {

using Bio = std::unique_ptr<BIO, decltype(&::BIO_free)>;
using LoadedKey = std::unique_ptr<EVP_PKEY, decltype(&::EVP_PKEY_free)>;
using Context = std::unique_ptr<EVP_MD_CTX, decltype(&::EVP_MD_CTX_free)>;

constexpr size_t key_bytes = 32;
constexpr size_t signature_bytes = 64;

const unsigned char* bytes_of(std::string_view text) { return reinterpret_cast<const unsigned char*>(text.data()); }
unsigned char* room_in(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

std::string message_for(Purpose purpose, std::string_view text) {
  constexpr std::array<std::string_view, 4> labels{"call", "reply", "audit", "image"};
  return cat("berth ", labels.at(static_cast<size_t>(purpose)), '\n', text);
}

}  // namespace

Result<Identity> Identity::from(evp_pkey_st* secret) {
  Identity identity;
  identity.secret_.reset(secret, ::EVP_PKEY_free);
  std::string key(key_bytes, '\0');
  size_t size = key.size();
  if (secret == nullptr || ::EVP_PKEY_get_id(secret) != EVP_PKEY_ED25519 ||
      ::EVP_PKEY_get_raw_public_key(secret, room_in(key), &size) != 1) {
    return invalid("the key is not an Ed25519 private key in PEM, with no passphrase");
  }
  identity.key_ = base64_encode(key);
  identity.id_ = id_of_key(identity.key_);
  return identity;
}

Result<Identity> Identity::generate() {
  ::OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  return from(::EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519")).within("cannot make a key");
}

Result<Identity> Identity::parse(std::string_view pem) {
  ::OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  const Bio text(::BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), ::BIO_free);
  const auto no_passphrase = [](char* /*buffer*/, int /*size*/, int /*writing*/, void* /*context*/) { return -1; };
  return from(::PEM_read_bio_PrivateKey(text.get(), nullptr, no_passphrase, nullptr));
}

Result<Identity> Identity::of_daemon(const std::string& data_dir) {
  const std::string path = file_in(data_dir);
  if (!exists(path)) BERTH_TRY(BERTH_TRY(generate()).keep_in(data_dir));
  return parse(BERTH_TRY(read_file(path))).within(path);
}

Result<> Identity::keep_in(const std::string& data_dir) const {
  BERTH_TRY(make_folders(data_dir));
  return store::create_file_once(file_in(data_dir), pem());
}

std::string Identity::pem() const {
  const Bio out(::BIO_new(::BIO_s_mem()), ::BIO_free);
  ::PEM_write_bio_PrivateKey(out.get(), secret_.get(), nullptr, nullptr, 0, nullptr, nullptr);
  std::string text(::BIO_ctrl_pending(out.get()), '\0');
  ::BIO_read(out.get(), text.data(), static_cast<int>(text.size()));
  return text;
}

// It can fail only for want of memory, and the signature is then one that nobody accepts.
std::string Identity::sign(Purpose purpose, std::string_view text) const {
  const std::string message = message_for(purpose, text);
  const Context context(::EVP_MD_CTX_new(), ::EVP_MD_CTX_free);
  std::string signature(signature_bytes, '\0');
  size_t size = signature.size();
  if (context && ::EVP_DigestSignInit(context.get(), nullptr, nullptr, nullptr, secret_.get()) == 1)
    ::EVP_DigestSign(context.get(), room_in(signature), &size, bytes_of(message), message.size());
  return base64_encode(signature);
}

Result<ExchangeKey> make_exchange_key() {
  const LoadedKey pair(::EVP_PKEY_Q_keygen(nullptr, nullptr, "X25519"), ::EVP_PKEY_free);
  std::string secret(key_bytes, '\0');
  std::string key(key_bytes, '\0');
  size_t size = key_bytes;
  if (!pair || ::EVP_PKEY_get_raw_private_key(pair.get(), room_in(secret), &size) != 1 ||
      ::EVP_PKEY_get_raw_public_key(pair.get(), room_in(key), &size) != 1) {
    return fail(Status::failed, "cannot make a key for WireGuard");
  }
  return ExchangeKey{base64_encode(secret), base64_encode(key)};
}

std::string id_of_key(const std::string& key) { return digest_of(base64_decode(key).value_or("")).substr(7, 16); }

bool is_signed_by(const std::string& key, Purpose purpose, std::string_view text, const std::string& signature) {
  const std::string raw_key = base64_decode(key).value_or("");
  const std::string raw_signature = base64_decode(signature).value_or("");
  const std::string message = message_for(purpose, text);
  const LoadedKey loaded(::EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, nullptr, bytes_of(raw_key), raw_key.size()),
                         ::EVP_PKEY_free);
  const Context context(::EVP_MD_CTX_new(), ::EVP_MD_CTX_free);
  // Base64's last digit has spare bits, and only one spelling of a signature counts.
  return loaded && context && base64_encode(raw_signature) == signature &&
         ::EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr, loaded.get()) == 1 &&
         ::EVP_DigestVerify(context.get(), bytes_of(raw_signature), raw_signature.size(), bytes_of(message),
                            message.size()) == 1;
}

}  // namespace berth::trust
