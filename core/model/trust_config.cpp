#include "core/model/trust_config.hpp"

#include "support/base64.hpp"

namespace berth {

// One spelling for each key, so that keys can be compared as text. The text may be a secret, so it is not shown.
Result<> check_public_key(std::string_view text) {
  const std::string bytes = base64_decode(text).value_or("");
  if (bytes.size() == 32 && base64_encode(bytes) == text) return {};
  return invalid("that is not a public key: it is the 44 characters that --identity prints as \"key\"");
}

}  // namespace berth
