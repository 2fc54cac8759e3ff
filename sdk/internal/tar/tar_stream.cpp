// SPDX-License-Identifier: Apache-2.0
#include "internal/tar/tar_stream.hpp"

#include "support/files.hpp"

namespace berth {

TarStream::TarStream(int fd, const Deadline& deadline, std::function<Result<>()> check)
    : fd_(fd), flags_(::fcntl(fd, F_GETFL)), deadline_(deadline), check_(std::move(check)) {
  set_nonblocking(fd);
}

TarStream::~TarStream() { ::fcntl(fd_, F_SETFL, flags_); }

Result<> TarStream::await(short events) const {
  constexpr std::chrono::milliseconds between_checks{50};
  for (;;) {
    BERTH_TRY(deadline_.pause({}));
    if (check_) BERTH_TRY(check_());
    auto ready = Deadline::in(between_checks, deadline_.cancel_fd).wait(fd_, events);
    if (ready || ready.error().status != Status::timed_out) return ready;
  }
}

Result<size_t> TarStream::read(std::span<char> buffer) {
  for (;;) {
    BERTH_TRY(await(POLLIN));
    auto count = FileReader(fd_).read(buffer);
    if (count || count.error().system_code != EAGAIN) return std::move(count).within("the tar");
  }
}

Result<> TarStream::write(std::string_view data) {
  while (!data.empty()) {
    BERTH_TRY(await(POLLOUT));
    const ssize_t count = ::write(fd_, data.data(), data.size());
    if (count < 0 && errno != EAGAIN && errno != EINTR) return cannot("write the tar");
    data.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return {};
}

}  // namespace berth
