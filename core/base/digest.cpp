// SPDX-License-Identifier: Apache-2.0
#include "core/base/digest.hpp"

#include <openssl/evp.h>

#include <array>
#include <cstdlib>

#include "support/text.hpp"

namespace berth {

Digester::Digester() : context_(::EVP_MD_CTX_new(), ::EVP_MD_CTX_free) {
  // OpenSSL's exit handler would race with threads that are still running.
  ::OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  if (::EVP_DigestInit_ex(context_.get(), ::EVP_sha256(), nullptr) != 1) std::abort();
}

void Digester::add(std::string_view data) { ::EVP_DigestUpdate(context_.get(), data.data(), data.size()); }

std::string Digester::finish() {
  std::array<char, 32> sum{};
  ::EVP_DigestFinal_ex(context_.get(), reinterpret_cast<unsigned char*>(sum.data()), nullptr);
  return cat("sha256:", hex({sum.data(), sum.size()}));
}

std::string digest_of(std::string_view data) {
  Digester digester;
  digester.add(data);
  return digester.finish();
}

Result<> expect_digest(const std::string& actual, const std::string& expected) {
  if (actual == expected) return {};
  return invalid("the digest is ", actual, " and should be ", expected,
                 "; the copy is corrupt, so fetch or export it again");
}

Result<size_t> WatchedReader::read(std::span<char> buffer) {
  const size_t count = BERTH_TRY(source_.read(buffer));
  BERTH_TRY(watch_({buffer.data(), count}));
  return count;
}

}  // namespace berth
