#include "core/base/text_file.hpp"

#include <endian.h>

#include <boost/locale/encoding_utf.hpp>

#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

/// A hundred times the size of a large real one. yaml-cpp can take 240 bytes of memory for each of these.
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

bool is_text(const std::string& line) {
  return !contains(line, '\0') && locale::conv::utf_to_utf<char>(line, locale::conv::skip) == line;
}

}  // namespace

Result<std::string> normalise_text(std::string_view bytes) {
  const bool big_endian = bytes.starts_with("\xFE\xFF") || (bytes.size() > 1 && bytes[0] == '\0');
  const bool little_endian = bytes.starts_with("\xFF\xFE") || (bytes.size() > 1 && bytes[1] == '\0');
  std::string decoded = big_endian || little_endian ? BERTH_TRY(from_utf16(bytes, big_endian)) : std::string(bytes);
  if (decoded.starts_with("\xEF\xBB\xBF")) decoded.erase(0, 3);

  std::string text;
  for (size_t at = 0; at < decoded.size(); ++at) {
    if (decoded[at] == '\r' && decoded[at + 1] == '\n') continue;
    text += decoded[at] == '\r' ? '\n' : decoded[at];
  }
  const auto lines = split(text, '\n');
  if (const auto stray = std::ranges::find_if_not(lines, is_text); stray != lines.end())
    return invalid("line ", stray - lines.begin() + 1, " is not UTF-8 text; save it as UTF-8");
  return text;
}

Result<std::string> read_text_file(const std::string& path) {
  return normalise_text(BERTH_TRY(read_file(path, max_file_bytes))).within(path);
}

}  // namespace berth
