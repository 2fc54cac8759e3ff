// SPDX-License-Identifier: Apache-2.0
#include "core/trust/envelope.hpp"

#include "core/base/digest.hpp"
#include "core/model/syntax/names.hpp"
#include "core/model/syntax/units.hpp"
#include "support/text.hpp"

namespace berth::trust {
namespace {

template <class Message>
std::string text_of(Message& message) {
  Json json = to_json(message);
  if (!message.body.is_null()) json.put("body", std::move(message.body));
  return json.text();
}

template <class Message>
Result<Message> message_in(std::string_view text) {
  Json json = BERTH_TRY(Json::parse(text));
  Message message = BERTH_TRY(from_json<Message>(json));
  message.body = json.take("body");
  if (message.body.is_null()) message.body = Json::object();
  return message;
}

}  // namespace

std::string seal(const Identity& signer, Purpose purpose, const std::string& text) {
  return cat(signer.sign(purpose, text), '\n', text);
}

std::string seal(const Identity& signer, Envelope call) { return seal(signer, Purpose::call, text_of(call)); }
std::string seal(const Identity& signer, Receipt reply) { return seal(signer, Purpose::reply, text_of(reply)); }

Result<std::string_view> unseal(const std::string& key, Purpose purpose, std::string_view sealed) {
  const auto [signature, text] = cut(sealed, '\n');
  if (!text || !is_signed_by(key, purpose, *text, std::string(signature))) return invalid("the signature is wrong");
  return *text;
}

Result<Receipt> open_receipt(const std::string& key, std::string_view sealed_call, std::string_view sealed_receipt) {
  Receipt receipt = BERTH_TRY(message_in<Receipt>(BERTH_TRY(unseal(key, Purpose::reply, sealed_receipt))));
  if (receipt.call != digest_of(sealed_call)) return invalid("the receipt answers another call");
  return receipt;
}

ReplayGuard::ReplayGuard(std::string own_id) : id_(std::move(own_id)), session_(new_id() + new_id()) {}

Result<Envelope> ReplayGuard::admit(const std::string& caller, std::string_view sealed, int64_t now_ms) {
  constexpr size_t longest_nonce = 64;
  Envelope call = BERTH_TRY(message_in<Envelope>(BERTH_TRY(unseal(caller, Purpose::call, sealed))));
  if (call.version != node_protocol_version)
    return fail(Status::unsupported, "the call is of protocol ", call.version, ", not ", node_protocol_version);
  if (call.sender != caller) return invalid("the call's sender is not the key that connected");
  if (call.addressee != id_) return invalid("the call is addressed to ", quote(call.addressee), ", and this is ", id_);
  if (call.expires_ms < 0 || call.nonce.size() > longest_nonce)
    return invalid("the call's expiry or nonce is out of range");
  const int64_t lead_ms = call.expires_ms - call_lifetime_ms - now_ms;
  if (call.expires_ms <= now_ms)
    return invalid("the call has expired: it was held up, or the sender's clock is ", format_duration(-lead_ms),
                   " behind");
  if (lead_ms > call_lifetime_ms) return invalid("the sender's clock is ", format_duration(lead_ms), " ahead");
  if (call.session != session_) return fail(Status::conflict, "the call is for another session, and may be a replay");
  for (; !seen_.empty() && seen_.begin()->first <= now_ms; seen_.erase(seen_.begin()))
    forgotten_through_ms_ = seen_.begin()->first;
  if (call.expires_ms <= forgotten_through_ms_) return invalid("the call expired before this clock was set back");
  if (!seen_.emplace(call.expires_ms, call.nonce).second) return invalid("the call is a replay");
  return call;
}

}  // namespace berth::trust
