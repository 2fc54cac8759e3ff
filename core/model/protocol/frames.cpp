// SPDX-License-Identifier: Apache-2.0
#include "core/model/protocol/frames.hpp"

#include "core/model/protocol/error_codes.hpp"

#include <arpa/inet.h>

#include <array>

namespace berth {
namespace {

struct FrameHead {
  Channel channel;
  std::array<uint8_t, 3> reserved;
  uint32_t length;
};

}  // namespace

std::string encode_frame(Channel channel, std::string_view data) {
  const FrameHead head{channel, {}, htonl(static_cast<uint32_t>(data.size()))};
  return cat(std::string_view(reinterpret_cast<const char*>(&head), sizeof head), data);
}

Result<Json> event_in(const Frame& frame) {
  Json event = BERTH_TRY(Json::parse(frame.data));
  if (event["error"].is_null()) return event;
  return error_in(event);
}

Result<std::optional<Frame>> read_frame(Reader& stream, uint32_t max_frame_bytes) {
  const Error cut_short = fail(Status::unavailable, "the stream ended in the middle of a frame");
  FrameHead head{};
  const size_t count = BERTH_TRY(stream.fill({reinterpret_cast<char*>(&head), sizeof head}));
  if (count == 0) return std::nullopt;
  if (count < sizeof head) return cut_short;
  if (ntohl(head.length) > max_frame_bytes) return invalid("a frame is larger than ", max_frame_bytes, " bytes");
  Frame frame{head.channel, std::string(ntohl(head.length), '\0')};
  if (BERTH_TRY(stream.fill(frame.data)) < frame.data.size()) return cut_short;
  return frame;
}

}  // namespace berth
