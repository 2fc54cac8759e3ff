#include "support/base64.hpp"

#include <boost/beast/core/detail/base64.hpp>

namespace berth {

namespace base64 = boost::beast::detail::base64;

std::string base64_encode(std::string_view bytes) {
  std::string text(base64::encoded_size(bytes.size()), '\0');
  base64::encode(text.data(), bytes.data(), bytes.size());
  return text;
}

Result<std::string> base64_decode(std::string_view text) {
  const std::string digits(text.substr(0, text.find_last_not_of('=') + 1));
  std::string bytes(digits.size(), '\0');
  const auto [written, read] = base64::decode(bytes.data(), digits.c_str(), digits.size());
  if (read != digits.size() || read % 4 == 1) return invalid("it is not base64");
  bytes.resize(written);
  return bytes;
}

}  // namespace berth
