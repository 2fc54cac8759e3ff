// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "plugins/vmm/channel/protocol.hpp"

namespace berth::vmm {

/// Messages and many streams over one byte stream, the same at both ends. A stream may run only a window ahead of its
/// reader, so a slow one holds up no other, and a hostile peer can fill no memory.
class Multiplexer {
 public:
  static constexpr size_t window_bytes = 128 << 10;

  Multiplexer(SharedFd line, size_t max_message_bytes);

  void send(const Message& message);
  /// Sends what `source` gives, and then an end. An absent one ends at once.
  void add_source(uint32_t stream, SharedFd source);
  /// Keeps what comes on a stream, and then `farewell`, for a sink that is yet to be opened.
  void add_waiting_sink(uint32_t stream, std::string farewell);
  /// Writes a stream to `sink`. An absent or broken one throws it away.
  void open_sink(uint32_t stream, SharedFd sink);
  /// Ends a source once it has nothing ready, though it is still open.
  void wind_up(uint32_t stream);
  /// Forgets a source or sink at once.
  void drop(uint32_t stream);
  /// Whether some of a session's output or errors is yet to be delivered.
  [[nodiscard]] bool has_output(uint32_t session) const;

  /// Waits until it can move something, or one of `others` is ready, and returns the messages that came. A failure
  /// means that the peer broke the protocol or has gone.
  Result<std::vector<Message>> step(std::vector<pollfd>& others, int timeout_ms = -1);

 private:
  enum class Kind : uint32_t { message, data, end, credit };
  struct Head {
    Kind kind;
    uint32_t stream;
    uint32_t length;  ///< Of what follows, or for a credit the bytes that have been delivered.
  };
  struct Source {
    SharedFd fd;
    size_t credit = window_bytes;
    std::optional<size_t> last_bytes;  ///< How much more may be read once it is winding up.
  };
  struct Sink {
    SharedFd fd;
    std::string farewell;
    std::string pending;
    size_t delivered = 0;  ///< And not yet credited.
    bool open = false;
    bool ended = false;
  };

  void queue(Kind kind, uint32_t stream, size_t length, std::string_view data = {});
  /// Each returns whether its stream is over.
  bool pump(uint32_t stream, Source& source);
  bool flush(uint32_t stream, Sink& sink);
  Result<> receive();
  Result<> take_frames(std::vector<Message>& messages);
  Result<> take(const Head& head, std::string_view data, std::vector<Message>& messages);

  SharedFd line_;
  size_t max_message_bytes_;
  std::string incoming_;
  bool held_back_ = false;  ///< Whole frames are waiting in `incoming_`.
  std::string outgoing_;
  std::map<uint32_t, Source> sources_;
  std::map<uint32_t, Sink> sinks_;
};

}  // namespace berth::vmm
