// SPDX-License-Identifier: Apache-2.0
#include "core/rpc/call_client.hpp"

#include "core/base/clock.hpp"
#include "core/model/protocol/error_codes.hpp"
#include "core/model/protocol/frames.hpp"
#include "core/model/syntax/names.hpp"
#include "core/rpc/call_server.hpp"
#include "core/rpc/image_transfer.hpp"
#include "internal/base64.hpp"
#include "support/text.hpp"

namespace berth::rpc {

using namespace std::chrono_literals;
using Reach = Answer::Reach;

constexpr auto spare_line_time = 60s;
constexpr std::chrono::milliseconds longest_dial = 10s;

Result<CallClient::Line> CallClient::line_to(const Peer& peer, const Deadline& deadline) {
  if (peer.address.empty()) return fail(Status::unavailable, "another key has been pinned at its address");
  std::unique_lock lock(mutex_);
  std::vector<Line>& idle = known_[peer.address].idle;
  std::erase_if(idle, [](const Line& line) { return line.idle_until.passed() || line.connection->hung_up(); });
  if (!idle.empty()) {
    Line line = std::move(idle.back());
    idle.pop_back();
    return line;
  }
  lock.unlock();
  KeyedConnection dialled = BERTH_TRY(tls_.dial(peer.address, deadline));
  return Line{std::move(dialled.connection), base64_encode(dialled.peer_key)};
}

Result<trust::Receipt> CallClient::exchange(const Line& line, const NodeCall& call, const std::string& session) {
  trust::Envelope envelope{.sender = identity_.key(),
                           .addressee = trust::id_of_key(line.key),
                           .session = session,
                           .method = call.method,
                           .nonce = new_id() + new_id(),
                           .expires_ms = now_ms() + trust::call_lifetime_ms,
                           .decision = call.decision,
                           .epoch = call.epoch,
                           .body = call.body};
  const std::string sealed = trust::seal(identity_, std::move(envelope));
  BERTH_TRY(line.connection->write(encode_frame(Channel::event, sealed)));
  for (;;) {
    const auto frame = BERTH_TRY(read_frame(*line.connection, max_sealed_bytes));
    if (!frame) return fail(Status::unavailable, "the node closed the connection");
    if (frame->channel == Channel::event)
      return trust::open_receipt(line.key, sealed, frame->data).within("the node's reply");
    if (call.method != methods::fetch) return invalid("the node sent something other than a reply");
    BERTH_TRY(send_blob(*line.connection, content_, call.body["digest"].string(), frame->data));
  }
}

Answer CallClient::call(const Peer& peer, const NodeCall& call, int64_t timeout_ms,
                        std::unique_ptr<Connection>* stream) {
  const std::chrono::milliseconds time(timeout_ms);
  const Deadline deadline = call.method == methods::fetch ? Deadline{} : Deadline::in(time);
  auto line = line_to(peer, Deadline::in(std::min(time, longest_dial)));
  if (!line) return {Reach::unsent, fail(Status::unavailable, line.error().message)};
  if (!peer.key.empty() && line->key != peer.key) {
    const std::string why = cat("another key answers at ", peer.address, "; if that is right, pin it: ", line->key);
    return {Reach::unsent, fail(Status::unavailable, why), line->key};
  }
  line->connection->set_deadline(deadline);
  line->connection->set_patience(time);
  std::unique_lock lock(mutex_);
  const std::string session = known_[peer.address].session;
  lock.unlock();
  auto receipt = exchange(*line, call, session);
  // It has signed that it did not let the call in, so sending another cannot make two.
  if (receipt && !receipt->admitted && receipt->session != session && status_of_code(receipt->code) == Status::conflict)
    receipt = exchange(*line, call, std::string(receipt->session));

  lock.lock();
  Known& known = known_[peer.address];
  if (!receipt) {
    known.idle.clear();
    return {Reach::unanswered, fail(Status::unavailable, receipt.error().message), line->key};
  }
  known.session = receipt->session;
  if (!receipt->admitted) {
    const Error refusal = fail(Status::unavailable, "the node refused the call: ", printable(receipt->error));
    return {Reach::unsent, refusal, line->key, {}, status_of_code(receipt->code) == epoch_succeeded};
  }
  Answer answer{Reach::answered, fail(status_of_code(receipt->code), printable(receipt->error)), line->key};
  if (const auto far = Endpoint::of_peer(line->connection->fd())) answer.address = far->address.text();
  line->connection->set_deadline({});
  line->idle_until = Deadline::in(spare_line_time);
  if (stream != nullptr && receipt->code.empty()) {
    *stream = std::move(line->connection);
  } else if (call.method != methods::fetch || receipt->code.empty()) {
    known.idle.push_back(line.take());
  }
  lock.unlock();
  if (receipt->code.empty()) answer.body = std::move(receipt->body);
  return answer;
}

}  // namespace berth::rpc
