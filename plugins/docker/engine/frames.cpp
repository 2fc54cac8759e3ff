// SPDX-License-Identifier: Apache-2.0
#include "plugins/docker/engine/frames.hpp"

#include <array>
#include <ctime>
#include <map>

#include "support/text.hpp"

namespace berth::docker {
namespace {

constexpr uint32_t engine_error_stream = 3;
/// The engine's own are 32 KiB at most.
constexpr uint32_t max_frame_bytes = 16 << 20;
/// The engine cuts a longer line into entries of this size, and gives each a timestamp.
constexpr size_t log_entry_bytes = 16 << 10;
constexpr size_t longest_timestamp = 40;

/// The length of the first whole entry in a terminal's log, or zero. With `open_ended`, only the next entry's timestamp
/// shows where it ends.
size_t first_entry_in(std::string_view text, bool open_ended, bool all_there) {
  constexpr size_t stamp_bytes = std::string_view("2006-01-02T15:04:05.000000000Z").size();
  const size_t start = text.find(' ') + 1;
  const size_t full = start + log_entry_bytes;
  const size_t newline = text.substr(0, full).find('\n', start);
  for (size_t end = start; open_ended && end < std::min(full, newline) && end + stamp_bytes < text.size(); ++end) {
    if (text[end + stamp_bytes - 1] == 'Z' && text[end + stamp_bytes] == ' ' &&
        parse_time_ns(text.substr(end, stamp_bytes)))
      return end;
  }
  if (newline != std::string_view::npos) return newline + 1;
  if (all_there) return std::min(text.size(), full);
  return text.size() >= full + (open_ended ? stamp_bytes : 0) ? full : 0;
}

/// When the engine rotates a file, a follower may get its last entry again, and the start of the next file twice.
class Repeats {
 public:
  bool is_repeat(std::string_view entry, int64_t time_ns, bool goes_on) {
    // Only the full pieces of one long line can really be alike to the nanosecond.
    if (entry == previous_ && !goes_on) return true;
    previous_ = entry;
    in_a_row_ = std::exchange(previous_ns_, time_ns) == time_ns ? in_a_row_ + 1 : 1;
    if (counts_.size() > remembered_times) counts_.erase(counts_.begin());
    int64_t& count = counts_[time_ns];
    return std::exchange(count, std::max(count, in_a_row_)) >= in_a_row_;
  }

 private:
  static constexpr size_t remembered_times = 4096;

  std::string previous_;
  int64_t previous_ns_ = -1;
  int64_t in_a_row_ = 0;
  std::map<int64_t, int64_t> counts_;  ///< Of the entries that were passed on, by their time.
};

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

Result<> read_log(Reader& source, const LogFormat& format,
                  const std::function<Result<>(uint32_t, int64_t, std::string_view)>& take) {
  std::array<bool, errors_stream + 1> open_ended{};
  std::array<Repeats, errors_stream + 1> repeats;
  const auto take_entry = [&](uint32_t stream, std::string_view entry) -> Result<> {
    const auto [stamp, data] = cut(entry, ' ');
    const auto time = parse_time_ns(stamp);
    if (!time || !data)
      return invalid("an entry of the engine's log has no time: ", quote(entry.substr(0, longest_timestamp)));
    const bool goes_on = data->size() == log_entry_bytes && !data->ends_with('\n');
    if (repeats[stream].is_repeat(entry, *time, goes_on)) return {};
    const bool lost_newline =
        std::exchange(open_ended[stream], goes_on && format.drops_newlines) && !goes_on && !data->ends_with('\n');
    return lost_newline ? take(stream, *time, cat(*data, '\n')) : take(stream, *time, *data);
  };
  if (!format.terminal) return read_frames(source, false, take_entry);
  std::string buffered;
  const auto add = [&](std::string_view piece) -> Result<> {
    std::string_view left = buffered += piece;
    for (size_t size = 0; (size = first_entry_in(left, open_ended[output_stream], piece.empty())) > 0;
         left.remove_prefix(size)) {
      BERTH_TRY(take_entry(output_stream, left.substr(0, size)));
    }
    buffered.erase(0, buffered.size() - left.size());
    return {};
  };
  BERTH_TRY(source.drain(add));
  return add({});
}

bool is_damage(const Error& error) {
  return error.system_code == 0 && (error.status == Status::failed || error.status == Status::invalid);
}

std::optional<int64_t> parse_time_ns(std::string_view text) {
  const std::string whole(text.substr(0, longest_timestamp));
  if (!consists_of(whole, "0123456789-:.+TZ")) return std::nullopt;  // strptime() would skip spaces and line breaks.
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
