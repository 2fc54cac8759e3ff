#include "plugins/docker/frames.hpp"

#include <array>
#include <ctime>

#include "support/text.hpp"

namespace berth::docker {
namespace {

constexpr uint32_t engine_error_stream = 3;
/// The engine's own are 32 KiB at most.
constexpr uint32_t max_frame_bytes = 16 << 20;
/// The engine cuts a longer line into entries of this size, and gives each a timestamp.
constexpr size_t log_entry_bytes = 16 << 10;
constexpr size_t longest_timestamp = 40;

/// The length of the first whole entry in a terminal's log, or zero.
size_t first_entry_in(std::string_view text) {
  const size_t start = text.find(' ') + 1;
  const size_t newline = text.substr(start, log_entry_bytes).find('\n');
  if (newline != std::string_view::npos) return start + newline + 1;
  return text.size() >= start + log_entry_bytes ? start + log_entry_bytes : 0;
}

}  // namespace

Result<> read_frames(Reader& source, bool terminal, const std::function<Result<>(uint32_t, std::string_view)>& take) {
  if (terminal) return source.drain([&take](std::string_view piece) { return take(output_stream, piece); });
  const Error cut_short = fail(Status::unavailable, "the engine's stream ended inside a frame");
  for (std::string data;;) {
    std::array<char, 8> head{};
    const size_t count = BERTH_TRY(source.fill(head));
    if (count == 0) return {};
    if (count < head.size()) return cut_short;
    const uint32_t stream = static_cast<uint8_t>(head[0]);
    uint32_t length = 0;
    for (size_t i = 4; i < head.size(); ++i) length = length << 8 | static_cast<uint8_t>(head[i]);
    if (stream > engine_error_stream || length > max_frame_bytes)
      return invalid("the engine's stream is not in frames");
    data.resize(length);
    if (BERTH_TRY(source.fill(data)) < length) return cut_short;
    if (stream == engine_error_stream) return fail(Status::failed, "the engine says: ", printable(trim(data)));
    BERTH_TRY(take(std::max(stream, output_stream), data));
  }
}

Result<> read_log(Reader& source, bool terminal,
                  const std::function<Result<>(uint32_t, int64_t, std::string_view)>& take) {
  const auto take_entry = [&take](uint32_t stream, std::string_view entry) -> Result<> {
    const auto [stamp, data] = cut(entry, ' ');
    const auto time = parse_time_ns(stamp);
    if (!time || !data)
      return invalid("an entry of the engine's log has no time: ", quote(entry.substr(0, longest_timestamp)));
    return take(stream, *time, *data);
  };
  if (!terminal) return read_frames(source, false, take_entry);
  std::string buffered;
  BERTH_TRY(source.drain([&](std::string_view piece) -> Result<> {
    std::string_view left = buffered += piece;
    for (size_t size = 0; (size = first_entry_in(left)) > 0; left.remove_prefix(size)) {
      BERTH_TRY(take_entry(output_stream, left.substr(0, size)));
    }
    buffered.erase(0, buffered.size() - left.size());
    return {};
  }));
  return buffered.empty() ? Result<>() : take_entry(output_stream, buffered);
}

std::optional<int64_t> parse_time_ns(std::string_view text) {
  const std::string whole(text.substr(0, longest_timestamp));
  std::tm parts{};
  const char* rest = ::strptime(whole.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest == nullptr || parts.tm_year < 70 || parts.tm_year > 300) return std::nullopt;
  int64_t fraction = 0;
  int64_t worth = 1'000'000'000;
  if (*rest == '.') {
    for (++rest; std::isdigit(static_cast<uint8_t>(*rest)) != 0; ++rest) fraction += (*rest - '0') * (worth /= 10);
  }
  std::tm zone{};
  rest = ::strptime(rest, "%z", &zone);
  if (rest == nullptr || *rest != '\0') return std::nullopt;
  return (::timegm(&parts) - zone.tm_gmtoff) * 1'000'000'000 + fraction;
}

}  // namespace berth::docker
