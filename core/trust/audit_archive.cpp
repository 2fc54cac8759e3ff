// SPDX-License-Identifier: Apache-2.0
#include "core/trust/audit_archive.hpp"

#include <zstd.h>

#include <algorithm>
#include <mutex>

#include "core/base/digest.hpp"
#include "core/store/durable_file.hpp"
#include "core/trust/audit_chain.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::trust {
namespace {

constexpr size_t most_segment_bytes = size_t{1} << 30;

AuditSegment segment_for(int64_t first, int64_t last, std::string_view lines) {
  return {cat(key_of_entry(first), '-', key_of_entry(last), '-', digest_of(lines).substr(7, 16), ".zst"), first, last};
}

Result<std::string> lines_in(const AuditSegment& segment, std::string_view packed) {
  const auto size = ::ZSTD_getFrameContentSize(packed.data(), packed.size());
  std::string lines(size <= most_segment_bytes ? size : 0, '\0');
  if (::ZSTD_decompress(lines.data(), lines.size(), packed.data(), packed.size()) != lines.size() ||
      segment_for(segment.first, segment.last, lines).name != segment.name)
    return invalid("the audit log's segment ", segment.name, " is damaged");
  return lines;
}

}  // namespace

std::optional<AuditSegment> AuditSegment::named(const std::string& name) {
  const std::vector<std::string> parts = split(name, '-');
  if (parts.size() != 3 || !name.ends_with(".zst") || !consists_of(name, "0123456789abcdef-.zst")) return std::nullopt;
  const auto first = parse_integer<int64_t>(parts[0]);
  const auto last = parse_integer<int64_t>(parts[1]);
  return first && last ? std::optional(AuditSegment{name, *first, *last}) : std::nullopt;
}

std::vector<AuditSegment> AuditArchive::segments() const {
  std::vector<AuditSegment> found;
  for (const std::string& name : list_folder(folder_).value_or({})) {
    if (auto segment = AuditSegment::named(name)) found.push_back(*std::move(segment));
  }
  return found;
}

Result<store::Rows> AuditArchive::read(const AuditSegment& segment) const {
  const std::string lines = BERTH_TRY(lines_in(segment, BERTH_TRY(read_file(path_of(segment), most_segment_bytes))));
  store::Rows rows;
  for (const std::string& line : split(lines, '\n')) {
    if (const auto [key, value] = cut(line, '\t'); value) rows.emplace_back(key, *value);
  }
  return rows;
}

Result<AuditSegment> AuditArchive::add(int64_t first, int64_t last, const store::Rows& rows) const {
  std::string lines;
  for (const auto& [key, value] : rows) {
    std::string line = cat(key, '\t', value);
    std::ranges::replace(line, '\n', ' ');  // Only an entry that was edited has one.
    lines += line + '\n';
  }
  std::string packed(::ZSTD_compressBound(lines.size()), '\0');
  const size_t size = ::ZSTD_compress(packed.data(), packed.size(), lines.data(), lines.size(), ZSTD_CLEVEL_DEFAULT);
  if (::ZSTD_isError(size) != 0) return fail(Status::failed, "cannot compress: ", ::ZSTD_getErrorName(size));
  packed.resize(size);
  AuditSegment segment = segment_for(first, last, lines);
  BERTH_TRY(put(segment, packed));
  return segment;
}

Result<> AuditArchive::put(const AuditSegment& segment, std::string_view packed) const {
  BERTH_TRY(lines_in(segment, packed));
  static std::mutex one_writer;
  const std::lock_guard lock(one_writer);
  if (!exists(folder_)) {
    BERTH_TRY(make_folders(folder_));
    BERTH_TRY(sync_folder(parent_of(folder_)));
  }
  for (const AuditSegment& other : segments()) {
    if (other.name == segment.name || !other.overlaps(segment)) continue;
    BERTH_TRY(make_folders(folder_ + "/superseded"));
    BERTH_TRY(rename_file(path_of(other), cat(folder_, "/superseded/", other.name)));
  }
  return store::replace_file(path_of(segment), packed);
}

void AuditArchive::remove_before(int64_t index) const {
  for (const AuditSegment& segment : segments()) {
    if (segment.last < index) ::unlink(path_of(segment).c_str());
  }
}

}  // namespace berth::trust
