// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/api/docker/request.hpp"

namespace berth::api::docker {

/// Finds the keys that detach a client among what it types.
class DetachKeys {
 public:
  /// Such as ctrl-p,ctrl-q, which is also what an empty text means.
  static Result<DetachKeys> parse(std::string_view text);
  /// What is to be passed on. Keys that may begin the sequence are held back until it is known that they do not.
  std::string filter(std::string_view typed);
  [[nodiscard]] bool was_typed() const { return matched_ == keys_.size(); }
  /// What has been held back.
  std::string flush() { return keys_.substr(0, std::exchange(matched_, 0)); }

 private:
  std::string keys_;
  size_t matched_ = 0;
};

struct StreamFormat {
  bool raw = false;  ///< A terminal's output has no frames.
  bool output = true;
  bool errors = true;
  bool takes_over = false;  ///< The connection then carries nothing else, and carries input too.
  std::optional<DetachKeys> detach;
  // For logs.
  bool timestamps = false;
  std::string details;  ///< They come before each line, after its time.
  int64_t since_ns = 0;
  std::optional<int64_t> until_ns;
};

/// A container's input and output, as Docker's clients send and expect them.
class StreamClient final : public engine::Client {
 public:
  StreamClient(const Request& request, StreamFormat format);

  Result<> begin_output() override;
  Result<> write(Channel channel, std::string_view data) override;
  /// Each line gets a frame.
  Result<> write_logged(Channel channel, std::string_view data, int64_t time_ns) override;
  [[nodiscard]] bool is_duplex() const override { return format_.takes_over; }
  Result<std::optional<Frame>> read() override;
  /// Ends the output, unless the outcome is an error.
  Result<> finish(const Result<>& outcome);

 private:
  [[nodiscard]] std::string framed(Channel channel, std::string_view data) const;
  Result<> send(std::string_view bytes);

  const Request& request_;
  StreamFormat format_;
  std::map<Channel, bool> within_line_;
};

}  // namespace berth::api::docker
