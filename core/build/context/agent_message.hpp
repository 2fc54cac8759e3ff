// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <arpa/inet.h>

#include "support/reader.hpp"

namespace berth::build {

/// The next message to or from an SSH agent, with the four bytes of its length.
inline Result<std::string> read_agent_message(Reader& stream) {
  constexpr uint32_t longest = 256 << 10;  // As OpenSSH's own.
  uint32_t length = 0;
  std::string message(sizeof length, '\0');
  if (BERTH_TRY(stream.fill(message)) != message.size()) return fail(Status::unavailable, "the connection has ended");
  std::memcpy(&length, message.data(), sizeof length);
  if (ntohl(length) > longest) return invalid("the message is too long for an SSH agent's");
  message.resize(sizeof length + ntohl(length));
  if (BERTH_TRY(stream.fill(std::span(message).subspan(sizeof length))) != ntohl(length))
    return fail(Status::unavailable, "the connection ended in the middle of a message");
  return message;
}

}  // namespace berth::build
