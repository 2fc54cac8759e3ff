// SPDX-License-Identifier: Apache-2.0
// The stream that carries a workload's input and output between the API and a client.
//
// A frame is its channel as one byte, three zero bytes, its length as four bytes in network order, and its data.
#pragma once

#include "support/json.hpp"
#include "support/reader.hpp"

namespace berth {

/// The value of the Upgrade header that asks for this stream.
inline constexpr std::string_view frame_protocol = "berth-stream";

enum class Channel : uint8_t {
  input = 0,  ///< From the client. An empty frame ends the input.
  output = 1,
  errors = 2,
  event = 3,  ///< A JSON object, either way.
};

struct Frame {
  Channel channel;
  std::string data;
};

std::string encode_frame(Channel channel, std::string_view data);
/// What an event's frame holds. One that ends a stream early holds an error.
Result<Json> event_in(const Frame& frame);
/// Nothing at a clean end of the stream. The usual limit is room for a job with the longest command line of Linux.
Result<std::optional<Frame>> read_frame(Reader& stream, uint32_t max_frame_bytes = 8 << 20);

}  // namespace berth
