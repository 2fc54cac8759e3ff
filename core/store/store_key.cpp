// SPDX-License-Identifier: Apache-2.0
#include "core/store/store_key.hpp"

#include <openssl/evp.h>
#include <sys/random.h>

#include <new>

#include "core/base/digest.hpp"
#include "internal/base64.hpp"
#include "support/text.hpp"

namespace berth::store {
namespace {

using CipherContext = std::unique_ptr<EVP_CIPHER_CTX, decltype(&::EVP_CIPHER_CTX_free)>;

constexpr std::string_view encrypted_mark = "gcm:";
constexpr size_t key_id_length = 8;
constexpr size_t heading_length = encrypted_mark.size() + key_id_length + 1;
constexpr size_t store_key_bytes = 32;
constexpr size_t nonce_bytes = 12;
constexpr size_t tag_bytes = 16;

const unsigned char* bytes_in(std::string_view text) { return reinterpret_cast<const unsigned char*>(text.data()); }
unsigned char* room_at(std::string& text, size_t at) { return reinterpret_cast<unsigned char*>(text.data() + at); }
int length_of(std::string_view text) { return static_cast<int>(text.size()); }

std::string random_bytes(size_t count) {
  std::string bytes(count, '\0');
  // So short a read fails only on a kernel without getrandom().
  if (TEMP_FAILURE_RETRY(::getrandom(bytes.data(), count, 0)) < 0) std::abort();
  return bytes;
}

/// Takes `name` as associated data, and then writes what `input` becomes to `output`.
bool run_cipher(EVP_CIPHER_CTX* context, std::string_view name, std::string_view input, unsigned char* output) {
  int count = 0;
  return ::EVP_CipherUpdate(context, nullptr, &count, bytes_in(name), length_of(name)) == 1 &&
         (input.empty() || ::EVP_CipherUpdate(context, output, &count, bytes_in(input), length_of(input)) == 1) &&
         ::EVP_CipherFinal_ex(context, output + input.size(), &count) == 1;
}

}  // namespace

Result<StoreKey> StoreKey::from(std::string bytes) {
  if (bytes.size() != store_key_bytes)
    return invalid("the key is not 32 bytes in base64, as from `openssl rand -base64 32`");
  ::OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  StoreKey key;
  key.cipher_.reset(::EVP_CIPHER_fetch(nullptr, "AES-256-GCM", nullptr), ::EVP_CIPHER_free);
  if (!key.cipher_) return fail(Status::unsupported, "OpenSSL has no AES-256-GCM");
  key.id_ = digest_of("berth store key\n" + bytes).substr(7, key_id_length);
  key.bytes_ = std::move(bytes);
  return key;
}

Result<StoreKey> StoreKey::generate() { return from(random_bytes(store_key_bytes)); }
Result<StoreKey> StoreKey::parse(std::string_view text) { return from(base64_decode(trim(text)).value_or("")); }
std::string StoreKey::text() const { return base64_encode(bytes_) + '\n'; }

std::optional<std::string> StoreKey::id_in(std::string_view value) {
  if (!value.starts_with(encrypted_mark) || value.size() < heading_length || value[heading_length - 1] != ':')
    return std::nullopt;
  return printable(value.substr(encrypted_mark.size(), key_id_length));
}

std::string StoreKey::encrypt(std::string_view name, std::string_view plain) const {
  std::string sealed = random_bytes(nonce_bytes);
  sealed.resize(nonce_bytes + plain.size() + tag_bytes);
  const CipherContext context(::EVP_CIPHER_CTX_new(), ::EVP_CIPHER_CTX_free);
  if (!context ||
      ::EVP_EncryptInit_ex2(context.get(), cipher_.get(), bytes_in(bytes_), bytes_in(sealed), nullptr) != 1 ||
      !run_cipher(context.get(), name, plain, room_at(sealed, nonce_bytes)) ||
      ::EVP_CIPHER_CTX_ctrl(context.get(), EVP_CTRL_AEAD_GET_TAG, tag_bytes, &sealed[sealed.size() - tag_bytes]) != 1) {
    throw std::bad_alloc();  // With a cipher that has been found, nothing else can go wrong.
  }
  // Every job writes several records, and OpenSSL's encoder is much faster than base64_encode().
  std::string value = cat(encrypted_mark, id_, ':');
  value.resize(heading_length + (sealed.size() + 2) / 3 * 4 + 1);
  value.resize(heading_length + ::EVP_EncodeBlock(room_at(value, heading_length), bytes_in(sealed), length_of(sealed)));
  return value;
}

Result<std::string> StoreKey::decrypt(std::string_view name, std::string_view value) const {
  const auto id = id_in(value);
  if (!id) return invalid("it is not encrypted");
  if (id != id_) return invalid("it is encrypted with the key ", *id, ", and not with ", id_);
  const std::string_view encoded = value.substr(heading_length);
  std::string sealed(encoded.size() / 4 * 3 + 3, '\0');
  const int decoded = ::EVP_DecodeBlock(room_at(sealed, 0), bytes_in(encoded), length_of(encoded));
  const int size = decoded - (encoded.ends_with("==") ? 2 : static_cast<int>(encoded.ends_with('=')));
  if (size < static_cast<int>(nonce_bytes + tag_bytes)) return invalid("it is cut short, or is not base64");

  std::string plain(size - nonce_bytes - tag_bytes, '\0');
  const CipherContext context(::EVP_CIPHER_CTX_new(), ::EVP_CIPHER_CTX_free);
  if (!context ||
      ::EVP_DecryptInit_ex2(context.get(), cipher_.get(), bytes_in(bytes_), bytes_in(sealed), nullptr) != 1 ||
      ::EVP_CIPHER_CTX_ctrl(context.get(), EVP_CTRL_AEAD_SET_TAG, tag_bytes, &sealed[size - tag_bytes]) != 1 ||
      !run_cipher(context.get(), name, std::string_view(sealed).substr(nonce_bytes, plain.size()), room_at(plain, 0))) {
    return invalid("it has been changed since it was encrypted");
  }
  return plain;
}

}  // namespace berth::store
