// SPDX-License-Identifier: Apache-2.0
#include "hosts/keeper/relay.hpp"

#include "core/keeper/log_format.hpp"
#include "support/files.hpp"

namespace berth {

void Relay::set_source(SharedFd source) {
  source_ = std::move(source);
  if (source_) set_nonblocking(source_.get());
}

void Relay::set_sink(SharedFd sink) {
  sink_ = std::move(sink);
  if (sink_) set_nonblocking(sink_.get());
  if (!sink_) pending_.clear();
}

pollfd Relay::interest() const {
  if (!pending_.empty()) return {sink_.get(), POLLOUT, 0};
  return {tap_ || sink_ ? source_.get() : -1, POLLIN, 0};
}

Relay::Read Relay::read() {
  // Static, so that only the pages that output has really filled are ever touched.
  static std::array<char, keeper::max_log_record_bytes> buffer;
  const ssize_t count = ::read(source_.get(), buffer.data(), buffer.size());
  if (count < 0 && errno == EAGAIN) return Read::nothing_yet;
  if (count <= 0) {  // A terminal ends with EIO.
    const bool was_reset = count < 0 && errno == ECONNRESET;
    source_ = {};
    return was_reset ? Read::nothing_yet : Read::end;
  }
  const std::string_view data(buffer.data(), count);
  if (tap_) tap_(data);
  if (sink_) pending_ += data;
  return Read::some;
}

void Relay::write() {
  if (pending_.empty()) return;
  const ssize_t count = ::write(sink_.get(), pending_.data(), pending_.size());
  if (count >= 0) pending_.erase(0, count);
  delivered_ += std::max<ssize_t>(count, 0);
  if (count < 0 && errno != EAGAIN) set_sink({});
}

bool Relay::step() {
  const bool ended = pending_.empty() && source_ && read() == Read::end;
  write();
  return !ended;
}

void Relay::catch_up() {
  // A pipe holds a megabyte at most; more means that a stray process is still writing.
  constexpr int max_reads = 256;
  for (int reads = 0; source_ && reads < max_reads && read() == Read::some;) ++reads;
  write();
}

void Relay::drain() {
  catch_up();
  source_ = {};
}

}  // namespace berth
