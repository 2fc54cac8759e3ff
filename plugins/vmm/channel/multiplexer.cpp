// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/channel/multiplexer.hpp"

#include "support/files.hpp"
#include "support/json.hpp"

namespace berth::vmm {
namespace {

constexpr size_t piece_bytes = 32 << 10;
/// A pipe holds a megabyte at most; more means that a stray process is still writing.
constexpr size_t most_left_in_a_pipe = 1 << 20;
/// Past this the peer has stopped reading, and credits that it invents must not make us read on.
constexpr size_t max_outgoing_bytes = 256 << 10;

}  // namespace

Multiplexer::Multiplexer(SharedFd line, size_t max_message_bytes)
    : line_(std::move(line)), max_message_bytes_(max_message_bytes) {
  set_nonblocking(line_.get());
}

void Multiplexer::queue(Kind kind, uint32_t stream, size_t length, std::string_view data) {
  const Head head{kind, stream, static_cast<uint32_t>(length)};
  outgoing_.append(reinterpret_cast<const char*>(&head), sizeof head).append(data);
}

void Multiplexer::send(const Message& message) {
  const std::string text = to_json(message).text();
  queue(Kind::message, 0, text.size(), text);
}

void Multiplexer::add_source(uint32_t stream, SharedFd source) {
  if (!source) return queue(Kind::end, stream, 0);
  set_nonblocking(source.get());
  sources_[stream] = {std::move(source)};
}

void Multiplexer::add_waiting_sink(uint32_t stream, std::string farewell) {
  sinks_[stream].farewell = std::move(farewell);
}

void Multiplexer::open_sink(uint32_t stream, SharedFd sink) {
  if (sink) set_nonblocking(sink.get());
  Sink& opened = sinks_[stream];
  opened.fd = std::move(sink);
  opened.open = true;
  if (flush(stream, opened)) sinks_.erase(stream);
}

bool Multiplexer::has_output(uint32_t session) const {
  const auto is_open = [this](uint32_t stream) { return sources_.contains(stream) || sinks_.contains(stream); };
  return is_open(stream_of(session, STDOUT_FILENO)) || is_open(stream_of(session, STDERR_FILENO));
}

void Multiplexer::wind_up(uint32_t stream) {
  if (const auto found = sources_.find(stream); found != sources_.end()) found->second.last_bytes = most_left_in_a_pipe;
}

void Multiplexer::drop(uint32_t stream) {
  sources_.erase(stream);
  sinks_.erase(stream);
}

bool Multiplexer::pump(uint32_t stream, Source& source) {
  std::array<char, piece_bytes> buffer;
  const ssize_t count = ::read(source.fd.get(), buffer.data(),
                               std::min({buffer.size(), source.credit, source.last_bytes.value_or(SIZE_MAX)}));
  if (count < 0 && errno == EAGAIN && !source.last_bytes) return false;
  if (count <= 0) {  // A terminal ends with EIO.
    queue(Kind::end, stream, 0);
    return true;
  }
  source.credit -= count;
  if (source.last_bytes) *source.last_bytes -= count;
  queue(Kind::data, stream, count, {buffer.data(), static_cast<size_t>(count)});
  return false;
}

bool Multiplexer::flush(uint32_t stream, Sink& sink) {
  if (!sink.open) return false;
  if (!sink.pending.empty()) {
    const ssize_t count = ::write(sink.fd.get(), sink.pending.data(), sink.pending.size());
    if (count < 0 && errno == EAGAIN) return false;
    const size_t gone = count < 0 ? sink.pending.size() : count;
    sink.pending.erase(0, gone);
    sink.delivered += gone;
  }
  if (sink.delivered >= window_bytes / 4 && outgoing_.size() < max_outgoing_bytes)
    queue(Kind::credit, stream, std::exchange(sink.delivered, 0));
  return sink.ended && sink.pending.empty();
}

Result<> Multiplexer::take(const Head& head, std::string_view data, std::vector<Message>& messages) {
  const auto source = sources_.find(head.stream);
  const auto sink = sinks_.find(head.stream);
  const bool wanted = sink != sinks_.end() && !sink->second.ended;
  switch (head.kind) {
    case Kind::message: messages.push_back(BERTH_TRY(parse_as<Message>(data))); return {};
    case Kind::credit:
      if (source != sources_.end()) source->second.credit = std::min(source->second.credit + head.length, window_bytes);
      return {};
    case Kind::data:
      if (wanted && sink->second.pending.size() + data.size() > window_bytes)
        return invalid("a stream ran past its window");
      if (wanted) sink->second.pending += data;
      return {};
    case Kind::end:
      if (wanted) sink->second.pending += sink->second.farewell;
      if (wanted) sink->second.ended = true;
      return {};
  }
  return invalid("a frame is of no known kind");
}

Result<> Multiplexer::receive() {
  std::array<char, piece_bytes> buffer;
  const ssize_t count = ::read(line_.get(), buffer.data(), buffer.size());
  if (count < 0 && errno == EAGAIN) return {};
  if (count <= 0) return fail(Status::unavailable, "the channel was closed");
  incoming_.append(buffer.data(), count);
  return {};
}

Result<> Multiplexer::take_frames(std::vector<Message>& messages) {
  std::string_view left = incoming_;
  held_back_ = false;
  for (Head head{}; left.size() >= sizeof head;) {
    std::memcpy(&head, left.data(), sizeof head);
    const size_t length = head.kind == Kind::credit ? 0 : head.length;
    if (length > (head.kind == Kind::message ? max_message_bytes_ : piece_bytes)) return invalid("a frame is too long");
    if (left.size() < sizeof head + length) break;
    // A message may open the stream that the next frame is for, so the caller must act on it first.
    held_back_ = head.kind != Kind::message && !messages.empty();
    if (held_back_) break;
    BERTH_TRY(take(head, left.substr(sizeof head, length), messages));
    left.remove_prefix(sizeof head + length);
  }
  incoming_.erase(0, incoming_.size() - left.size());
  return {};
}

Result<std::vector<Message>> Multiplexer::step(std::vector<pollfd>& others, int timeout_ms) {
  const ssize_t sent = outgoing_.empty() ? 0 : ::write(line_.get(), outgoing_.data(), outgoing_.size());
  if (sent > 0) outgoing_.erase(0, sent);
  std::vector<pollfd> watched = others;
  watched.push_back({line_.get(), static_cast<short>(outgoing_.empty() ? POLLIN : POLLIN | POLLOUT), 0});
  for (const auto& [stream, source] : sources_) {
    const bool allowed = source.credit > 0 && outgoing_.size() < max_outgoing_bytes;
    watched.push_back({allowed ? source.fd.get() : -1, POLLIN, 0});
    if (allowed && source.last_bytes) timeout_ms = 0;
  }
  for (const auto& [stream, sink] : sinks_) {
    if (!sink.pending.empty()) watched.push_back({sink.fd.get(), POLLOUT, 0});
    if (sink.delivered >= window_bytes / 4 && outgoing_.size() < max_outgoing_bytes) timeout_ms = 0;
  }
  ::poll(watched.data(), watched.size(), held_back_ ? 0 : timeout_ms);
  std::copy_n(watched.begin(), others.size(), others.begin());

  auto state = watched.begin() + std::ssize(others);
  const bool line_ready = (state++->revents & ~POLLOUT) != 0;
  for (auto source = sources_.begin(); source != sources_.end(); ++state) {
    const bool due = state->fd >= 0 && (state->revents != 0 || source->second.last_bytes);
    source = due && pump(source->first, source->second) ? sources_.erase(source) : std::next(source);
  }
  std::vector<Message> messages;
  if (line_ready && !held_back_) BERTH_TRY(receive());
  BERTH_TRY(take_frames(messages));
  for (auto sink = sinks_.begin(); sink != sinks_.end();)
    sink = flush(sink->first, sink->second) ? sinks_.erase(sink) : std::next(sink);
  return messages;
}

}  // namespace berth::vmm
