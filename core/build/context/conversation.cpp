// SPDX-License-Identifier: Apache-2.0
#include "core/build/context/conversation.hpp"

#include "core/model/protocol/frames.hpp"

namespace berth::build {
namespace {

class AnswerReader : public Reader {
 public:
  explicit AnswerReader(Connection& connection) : connection_(connection) {}

  Result<size_t> read(std::span<char> buffer) override {
    if (offset_ == piece_.size() && !has_ended_) {
      auto frame = BERTH_TRY(read_frame(connection_));
      if (!frame) return fail(Status::cancelled, "the client has gone");
      if (frame->channel != Channel::input) return invalid("an answer must come as input frames");
      piece_ = std::move(frame->data);
      offset_ = 0;
      has_ended_ = piece_.empty();
    }
    const size_t count = piece_.copy(buffer.data(), buffer.size(), offset_);
    offset_ += count;
    return count;
  }

 private:
  Connection& connection_;
  std::string piece_;
  size_t offset_ = 0;
  bool has_ended_ = false;
};

}  // namespace

Result<> RemoteRequester::send(std::string_view key, Json value) {
  const std::string frame = encode_frame(Channel::event, Json::object({{key, std::move(value)}}).text());
  const std::lock_guard lock(writing_);
  return connection_.write(frame);
}

Result<> RemoteRequester::ask(const BuildQuestion& question, const Answer& read) {
  const std::lock_guard lock(asking_);
  BERTH_TRY(send("question", to_json(question)));
  AnswerReader answer(connection_);
  auto outcome = read(answer);
  // Even after a failure, since a client that is still sending would not hear of that.
  const auto drained = answer.drain([](std::string_view /*piece*/) { return Result<>(); });
  return outcome ? drained : outcome;
}

Result<BuildResult> follow_build(Connection& connection, const BuildListener& listener) {
  const auto send = [&connection](std::string_view piece) {
    return piece.empty() ? Result<>() : connection.write(encode_frame(Channel::input, piece));
  };
  for (;;) {
    const auto frame = BERTH_TRY(read_frame(connection));
    if (!frame) return fail(Status::unavailable, "the daemon closed the connection in the middle of the build");
    if (frame->channel == Channel::input && listener.send_blob) BERTH_TRY(listener.send_blob(frame->data));
    if (frame->channel != Channel::event) continue;
    const Json event = BERTH_TRY(event_in(*frame));
    if (const Json* result = event.find("result")) return from_json<BuildResult>(*result);
    if (const Json* progress = event.find("progress"))
      BERTH_TRY(listener.hear(BERTH_TRY(from_json<BuildProgress>(*progress))));
    if (const Json* question = event.find("question")) {
      BERTH_TRY(listener.answer(BERTH_TRY(from_json<BuildQuestion>(*question)), send));
      BERTH_TRY(connection.write(encode_frame(Channel::input, {})));
    }
  }
}

}  // namespace berth::build
