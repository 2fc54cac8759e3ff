// SPDX-License-Identifier: Apache-2.0
#include "core/keeper/log_writer.hpp"

#include <sys/uio.h>

#include "core/base/clock.hpp"
#include "support/files.hpp"

namespace berth::keeper {

Result<> LogWriter::begin_file() {
  BERTH_TRY(make_folders(folder_));
  Fd next = BERTH_TRY(open_file(cat(folder_, '/', end_.file + 1), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND));
  BERTH_TRY(write_all(next.get(), log_magic));
  file_ = std::move(next);
  end_.size = log_magic.size();
  if (++end_.file > limit_.files) ::unlink(cat(folder_, '/', end_.file - limit_.files).c_str());
  return {};
}

Result<> LogWriter::resume(const LogEnd& end) {
  end_ = end;
  if (end.file == 0) return {};
  Fd last = BERTH_TRY(open_file(cat(folder_, '/', end.file), O_WRONLY | O_APPEND));
  if (::ftruncate(last.get(), end.size) != 0) return cannot("mend the log in ", folder_);
  file_ = std::move(last);
  return {};
}

Result<> LogWriter::append(LogStream stream, std::string_view data, std::optional<int64_t> time_ns) {
  if (folder_.empty()) return {};
  int64_t& offset = end_.offset_of(stream);
  LogRecordHead head{stream, static_cast<uint32_t>(data.size()), time_ns.value_or(now_ms() * 1'000'000), offset};
  offset += std::ssize(data);
  if (!file_ || end_.size >= limit_.file_bytes) BERTH_TRY(begin_file());

  const std::array<iovec, 2> parts{{{&head, sizeof head}, {const_cast<char*>(data.data()), data.size()}}};
  const auto length = static_cast<ssize_t>(sizeof head + data.size());
  if (::writev(file_.get(), parts.data(), parts.size()) == length) {
    end_.size += length;
    return {};
  }
  if (::ftruncate(file_.get(), end_.size) != 0) file_.reset();
  return fail(Status::failed, "cannot write to the log in ", folder_);
}

}  // namespace berth::keeper
