#include "core/model/text_file.hpp"

#include <algorithm>

#include "support/files.hpp"

namespace berth {
namespace {

/// A hundred times the size of a large real one. yaml-cpp can take 240 bytes of memory for each of these.
constexpr size_t max_file_bytes = size_t{2} << 20;

void append_utf8(std::string& text, uint32_t point) {
  const int following = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  constexpr std::array<uint32_t, 4> lead{0, 0xC0, 0xE0, 0xF0};
  text += static_cast<char>(lead.at(following) | point >> (6 * following));
  for (int left = following - 1; left >= 0; --left) text += static_cast<char>(0x80 | (point >> (6 * left) & 0x3F));
}

Result<std::string> from_utf16(std::string_view bytes, bool big_endian) {
  const Error broken = invalid("it looks like UTF-16 but is not; save it as UTF-8");
  if (bytes.size() % 2 != 0) return broken;
  const auto next_unit = [&]() -> uint32_t {
    if (bytes.empty()) return 0;
    const uint32_t first = static_cast<uint8_t>(bytes[0]);
    const uint32_t second = static_cast<uint8_t>(bytes[1]);
    bytes.remove_prefix(2);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  while (!bytes.empty()) {
    uint32_t point = next_unit();
    if ((point & 0xF800) == 0xD800) {
      const uint32_t low = next_unit();
      if (point >= 0xDC00 || (low & 0xFC00) != 0xDC00) return broken;
      point = 0x10000 + ((point & 0x3FF) << 10 | (low & 0x3FF));
    }
    append_utf8(text, point);
  }
  return text;
}

/// The offset of the first byte that does not belong in UTF-8 text.
size_t first_stray_byte(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<uint8_t>(text[at]);
    const size_t size = lead < 0x80 ? 1 : lead < 0xC2 ? 0 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : lead < 0xF5 ? 4 : 0;
    if (lead == 0 || size == 0 || at + size > text.size()) return at;
    for (const char byte : text.substr(at + 1, size - 1)) {
      if ((byte & 0xC0) != 0x80) return at;
    }
    at += size;
  }
  return std::string_view::npos;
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
  if (const size_t stray = first_stray_byte(text); stray != std::string_view::npos) {
    const std::string_view before = std::string_view(text).substr(0, stray);
    return invalid("line ", std::count(before.begin(), before.end(), '\n') + 1, " is not UTF-8 text; save it as UTF-8");
  }
  return text;
}

Result<std::string> read_text_file(const std::string& path) {
  return normalise_text(BERTH_TRY(read_file(path, max_file_bytes))).within(path);
}

}  // namespace berth
