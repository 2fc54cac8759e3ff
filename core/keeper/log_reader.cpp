// SPDX-License-Identifier: Apache-2.0
#include "core/keeper/log_reader.hpp"

#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::keeper {

LogReader::LogReader(std::string folder, const LogStart& start) : folder_(std::move(folder)), start_(start) {
  if (!start.tail_lines) return;
  int64_t lines = 0;
  bool unfinished = false;
  while (const auto record = next_stored()) {
    lines += std::ranges::count(record->data, '\n');
    unfinished = !record->data.ends_with('\n');
  }
  lines += unfinished ? 1 : 0;
  tail_lines_ = std::min(lines, *start.tail_lines);
  if (*start.tail_lines == 0) return;
  lines_to_skip_ = lines - tail_lines_;
  file_.reset();
  at_.file = 0;
  begun_ = {};
}

std::optional<LogRecord> LogReader::next() {
  while (auto record = next_stored()) {
    size_t skipped = 0;
    for (; lines_to_skip_ > 0 && skipped < record->data.size(); ++skipped)
      if (record->data[skipped] == '\n') --lines_to_skip_;
    if (!record->data.erase(0, skipped).empty()) return record;
  }
  return std::nullopt;
}

std::optional<LogRecord> LogReader::next_stored() {
  for (;;) {
    if (auto record = next_in_file()) return record;
    const auto following = following_file();
    if (!following) return std::nullopt;
    // The writer may have added to this file before it moved on.
    if (auto record = next_in_file()) return record;
    at_.file = *following;
    file_ = open_file(cat(folder_, '/', at_.file), O_RDONLY).value_or({});
    at_.size = log_magic.size();
  }
}

std::optional<LogRecord> LogReader::next_in_file() {
  for (LogRecordHead head{}; file_ && ::pread(file_.get(), &head, sizeof head, at_.size) == sizeof head;) {
    // A power cut can leave anything at the end of a file.
    if (head.length == 0 || head.length > max_log_record_bytes) break;
    LogRecord record{head.stream, std::string(head.length, '\0'), head.time_ns};
    const int64_t data_position = at_.size + static_cast<int64_t>(sizeof head);
    if (::pread(file_.get(), record.data.data(), head.length, data_position) != head.length) break;
    at_.size = data_position + head.length;
    const int64_t read_to = std::exchange(at_.offset_of(head.stream), head.offset + head.length);
    const int64_t wanted = head.stream == LogStream::output ? start_.output_offset : start_.errors_offset;
    if (std::exchange(begun_[head.stream == LogStream::output ? 0 : 1], true) || start_.resumes)
      record.missing_bytes = std::max<int64_t>(head.offset - std::max(read_to, wanted), 0);
    if (head.offset >= 0 && wanted > head.offset) record.data.erase(0, wanted - head.offset);
    if (head.time_ns / 1'000'000 >= start_.since_ms && !record.data.empty()) return record;
  }
  return std::nullopt;
}

std::optional<int64_t> LogReader::following_file() const {
  std::optional<int64_t> lowest;
  for (const std::string& name : list_folder(folder_).value_or({})) {
    const int64_t number = parse_integer<int64_t>(name).value_or(0);
    if (number > at_.file && number < lowest.value_or(INT64_MAX)) lowest = number;
  }
  return lowest;
}

}  // namespace berth::keeper
