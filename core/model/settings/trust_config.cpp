#include "core/model/settings/trust_config.hpp"

#include "internal/base64.hpp"

namespace berth {

// One spelling for each key, so that keys can be compared as text. The text may be a secret, so it is not shown.
Result<> check_public_key(std::string_view text) {
  const std::string bytes = base64_decode(text).value_or("");
  if (bytes.size() == 32 && base64_encode(bytes) == text) return {};
  return invalid("the value is not a public key: a key is the 44 characters that --identity prints as \"key\"");
}

}  // namespace berth
