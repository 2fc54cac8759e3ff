#include "core/keeper/log_writer.hpp"

#include <sys/uio.h>

#include "core/model/identity.hpp"
#include "support/files.hpp"

namespace berth {

Result<> LogWriter::begin_file() {
  BERTH_TRY(make_folders(folder_));
  Fd next = BERTH_TRY(open_file(cat(folder_, '/', number_ + 1), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND));
  BERTH_TRY(write_all(next.get(), log_magic));
  file_ = std::move(next);
  size_ = log_magic.size();
  if (++number_ > limit_.files) ::unlink(cat(folder_, '/', number_ - limit_.files).c_str());
  return {};
}

Result<> LogWriter::append(LogStream stream, std::string_view data) {
  if (folder_.empty()) return {};
  int64_t& offset = stream == LogStream::output ? output_offset_ : errors_offset_;
  LogRecordHead head{stream, static_cast<uint32_t>(data.size()), now_ms(), offset};
  offset += std::ssize(data);
  if (!file_ || size_ >= limit_.file_bytes) BERTH_TRY(begin_file());

  const std::array<iovec, 2> parts{{{&head, sizeof head}, {const_cast<char*>(data.data()), data.size()}}};
  const auto length = static_cast<ssize_t>(sizeof head + data.size());
  if (::writev(file_.get(), parts.data(), parts.size()) == length) {
    size_ += length;
    return {};
  }
  if (::ftruncate(file_.get(), size_) != 0) file_.reset();
  return fail(Status::failed, "cannot write to the log in ", folder_);
}

}  // namespace berth
