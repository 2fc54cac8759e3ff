// SPDX-License-Identifier: Apache-2.0
#include "core/base/text_file.hpp"

#include <endian.h>

#include <boost/locale/encoding_utf.hpp>

#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

/// A hundred times the size of a large real one.
constexpr size_t max_file_bytes = size_t{2} << 20;

// Boost.Locale's UTF functions, because the static `berth` reads files too, and cannot load iconv's modules.
namespace locale = boost::locale;

Result<std::string> from_utf16(std::string_view bytes, bool big_endian) try {
  if (bytes.size() % 2 != 0) throw locale::conv::conversion_error();
  std::u16string units(bytes.size() / 2, u'\0');
  std::memcpy(units.data(), bytes.data(), bytes.size());
  for (char16_t& unit : units) unit = big_endian ? be16toh(unit) : le16toh(unit);
  return locale::conv::utf_to_utf<char>(units, locale::conv::stop);
} catch (const locale::conv::conversion_error&) {
  return invalid("the file looks like UTF-16 but is not; save it as UTF-8");
}

/// Where it first is not text, or else its size.
size_t end_of_text(std::string_view text) {
  for (const char* at = text.begin(); at != text.end();) {
    const char* const begin = at;
    const locale::utf::code_point letter = locale::utf::utf_traits<char>::decode(at, text.end());
    if (letter == 0 || letter == locale::utf::illegal || letter == locale::utf::incomplete) return begin - text.begin();
  }
  return text.size();
}

}  // namespace

Result<std::string> normalise_text(std::string_view bytes) {
  const bool big_endian = bytes.starts_with("\xFE\xFF") || (bytes.size() > 1 && bytes[0] == '\0');
  const bool little_endian = bytes.starts_with("\xFF\xFE") || (bytes.size() > 1 && bytes[1] == '\0');
  std::string decoded = big_endian || little_endian ? BERTH_TRY(from_utf16(bytes, big_endian)) : std::string(bytes);
  if (decoded.starts_with("\xEF\xBB\xBF")) decoded.erase(0, 3);

  std::string text;
  for (std::string_view rest = decoded; !rest.empty();) {
    const auto [line, after] = cut(rest, '\r');
    text += line;
    if (after && !after->starts_with('\n')) text += '\n';
    rest = after.value_or("");
  }
  const std::string_view sound = std::string_view(text).substr(0, end_of_text(text));
  if (sound.size() == text.size()) return text;
  return invalid("line ", std::ranges::count(sound, '\n') + 1, " is not UTF-8 text; save it as UTF-8");
}

Result<std::string> read_text_file(const std::string& path) {
  return normalise_text(BERTH_TRY(read_file(path, max_file_bytes))).within(path);
}

}  // namespace berth
