// SPDX-License-Identifier: Apache-2.0
#include "core/rpc/call_server.hpp"

#include "core/base/clock.hpp"
#include "core/base/digest.hpp"
#include "core/base/log.hpp"
#include "core/model/protocol/error_codes.hpp"
#include "core/model/protocol/frames.hpp"
#include "internal/base64.hpp"
#include "support/text.hpp"

namespace berth::rpc {

using namespace std::chrono_literals;

/// For a caller whose key is not listed, or not yet known.
constexpr auto unlisted_time = 5s;
/// Enough for a call that deserves to be told why it is refused.
constexpr uint32_t max_unlisted_bytes = 64 << 10;
/// Longer than a caller keeps a connection that it is not using.
constexpr auto idle_time = 120s;

Result<> CallServer::listen(const Endpoint& endpoint) {
  tls_ = BERTH_TRY(KeyedTls::create(identity_.pem()));
  return acceptor_.listen(endpoint);
}

void CallServer::start(EventLoop& loop, Handlers handlers) {
  handlers_ = std::move(handlers);
  acceptor_.start(loop, [this](Fd socket) { converse(std::move(socket)); });
}

void CallServer::set_callers(Strings keys) {
  const std::lock_guard lock(mutex_);
  callers_ = std::move(keys);
}

bool CallServer::has_callers() {
  const std::lock_guard lock(mutex_);
  return !callers_.empty();
}

bool CallServer::is_listed(const std::string& key) {
  const std::lock_guard lock(mutex_);
  return contains(callers_, key);
}

Result<trust::Envelope> CallServer::admit(const std::string& key, const std::string& sealed) {
  const bool listed = is_listed(key);
  std::unique_lock lock(mutex_);
  auto envelope = listed ? replay_guard_.admit(key, sealed, now_ms())
                         : invalid("the key ", key, " is not under its cluster.controllers");
  // Each caller's first call is for no session.
  if (!envelope && envelope.error().status != Status::conflict &&
      std::exchange(complaint_, envelope.error().message) != envelope.error().message) {
    log::warning("refused a call: ", envelope.error().message);
  }
  lock.unlock();
  if (envelope) BERTH_TRY(handlers_.check_epoch(envelope->epoch, key));
  return envelope;
}

void CallServer::converse(Fd socket) {
  const auto peer = tls_->accept(std::move(socket), Deadline::in(unlisted_time));
  if (!peer) return;
  const std::string key = base64_encode(peer->peer_key);
  for (Connection& connection = *peer->connection;;) {
    const bool listed = is_listed(key);
    connection.set_patience(idle_time);
    connection.set_deadline(listed ? Deadline{} : Deadline::in(unlisted_time));
    const auto frame = read_frame(connection, listed ? max_sealed_bytes : max_unlisted_bytes).value_or({});
    if (!frame) return;
    auto envelope = admit(key, frame->data);
    const auto reply = [&](Result<Json> outcome) {
      trust::Receipt receipt{digest_of(frame->data), replay_guard_.session(), static_cast<bool>(envelope)};
      if (outcome) receipt.body = outcome.take();
      if (!outcome) receipt.code = code_of(outcome.error().status);
      if (!outcome) receipt.error = outcome.error().message;
      return connection.write(encode_frame(Channel::event, trust::seal(identity_, std::move(receipt))));
    };
    if (!envelope) {
      if (!reply(envelope.error()) || !listed) return;
      continue;
    }
    AdmittedCall call{
        {envelope->method, envelope->decision, std::move(envelope->body), envelope->epoch}, key, connection, reply};
    if (!handlers_.serve(call)) return;
  }
}

}  // namespace berth::rpc
