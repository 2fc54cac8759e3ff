// SPDX-License-Identifier: Apache-2.0
#include "internal/base64.hpp"

#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/binary_from_base64.hpp>
#include <boost/archive/iterators/transform_width.hpp>

namespace berth {

namespace iterators = boost::archive::iterators;

std::string base64_encode(std::string_view bytes) {
  using Encoder = iterators::base64_from_binary<iterators::transform_width<const char*, 6, 8>>;
  std::string text(Encoder(bytes.data()), Encoder(bytes.data() + bytes.size()));
  return text.append((4 - text.size() % 4) % 4, '=');
}

Result<std::string> base64_decode(std::string_view text) try {
  using Decoder = iterators::transform_width<iterators::binary_from_base64<const char*>, 8, 6>;
  text = text.substr(0, text.find_last_not_of('=') + 1);
  if (text.size() % 4 == 1 || text.find('=') != std::string_view::npos) throw iterators::dataflow_exception();
  // Counted, because the decoder would read past an end that is not at a whole group.
  std::string bytes(text.size() * 3 / 4, '\0');
  std::copy_n(Decoder(text.data()), bytes.size(), bytes.begin());
  return bytes;
} catch (const iterators::dataflow_exception&) {
  return invalid("the text is not base64");
}

}  // namespace berth
