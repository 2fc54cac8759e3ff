// SPDX-License-Identifier: Apache-2.0
// Messages: {"call": ID, "name", "request", "deadline_ns"}, {"reply": ID, "status", "fault", "body"} and {"cancel":
// ID}.
#include "core/backends/channel.hpp"

#include "core/model/back_off.hpp"
#include "support/sockets.hpp"

namespace berth::backends {
namespace {

Json reply_message(int64_t id, Result<Json> outcome) {
  Json message = Json::object({{"reply", id}});
  message.put("status", outcome ? BERTH_OK : static_cast<berth_status>(outcome.error().status));
  if (!outcome && outcome.error().is(backend_fault)) message.put("fault", true);
  message.put("body", outcome ? outcome.take() : Json(outcome.error().message));
  return message;
}

}  // namespace

Result<> CallChannel::send(const Json& message) {
  const std::lock_guard lock(send_mutex_);
  return send_message(socket_.get(), message);
}

void CallChannel::close() { ::shutdown(socket_.get(), SHUT_RDWR); }

bool CallChannel::closed() const {
  const std::lock_guard lock(mutex_);
  return closed_;
}

void CallChannel::serve() {
  while (auto message = receive_message(socket_.get())) {
    if (message->find("call") != nullptr) {
      begin_answering(message.take());
      continue;
    }
    const std::lock_guard lock(mutex_);
    if (const auto call = incoming_.find((*message)["cancel"].integer()); call != incoming_.end()) call->second.raise();
    if (const auto call = outgoing_.find((*message)["reply"].integer()); call != outgoing_.end()) {
      call->second.reply = message.take();
      call->second.answered.raise();
    }
  }
  close();
  const std::lock_guard lock(mutex_);
  closed_ = true;
  for (const auto& [id, cancelled] : incoming_) cancelled.raise();
  for (const auto& [id, call] : outgoing_) call.answered.raise();
}

void CallChannel::begin_answering(Json message) {
  const int64_t id = message["call"].integer();
  auto cancelled = Flag::create();
  if (!cancelled) return (void)send(reply_message(id, cancelled.error()));
  const Deadline::Clock::time_point at(std::chrono::nanoseconds(message["deadline_ns"].integer()));
  const Deadline deadline{at, cancelled->fd()};
  {
    const std::lock_guard lock(mutex_);
    if (!incoming_.emplace(id, cancelled.take()).second) return close();
  }
  workers_.submit([this, id, deadline, message = std::move(message)] {
    const auto sent = send(reply_message(id, answer_(message["name"].string(), message["request"], deadline)));
    if (!sent) (void)send(reply_message(id, sent.error()));
    const std::lock_guard lock(mutex_);
    incoming_.erase(id);
  });
}

Result<Json> CallChannel::call(const std::string& name, const Json& request, const Deadline& deadline) {
  const Error gone = fail(Status::unavailable, "the backend's process ended during the call").because(channel_closed);
  const Flag answered = BERTH_TRY(Flag::create());
  std::unique_lock lock(mutex_);
  if (closed_) return gone;
  const int64_t id = ++last_id_;
  outgoing_[id].answered = answered;
  lock.unlock();

  const int64_t deadline_ns = std::chrono::nanoseconds(deadline.at.time_since_epoch()).count();
  const auto sent =
      send(Json::object({{"call", id}, {"name", name}, {"request", request}, {"deadline_ns", deadline_ns}}));
  if (sent && !deadline.wait(answered.fd())) {
    (void)send(Json::object({{"cancel", id}}));
    (void)Deadline{}.wait(answered.fd());
  }
  lock.lock();
  const Json reply = std::move(outgoing_.extract(id).mapped().reply);
  if (!sent && sent.error().system_code != EPIPE) return sent.error();
  if (reply.is_null()) return gone;
  const auto status = static_cast<berth_status>(reply["status"].integer());
  if (status == BERTH_OK) return reply["body"];
  const Error error = fail(status_from(status), reply["body"].string());
  return reply["fault"].boolean() ? error.because(backend_fault) : error;
}

}  // namespace berth::backends
