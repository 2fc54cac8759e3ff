// SPDX-License-Identifier: Apache-2.0
#include "core/engine/tokens.hpp"

#include <sys/socket.h>

#include <condition_variable>
#include <set>

#include "core/base/clock.hpp"
#include "core/base/digest.hpp"
#include "core/model/syntax/names.hpp"
#include "support/text.hpp"

namespace berth::engine {

Result<> Tokens::load() {
  const auto stored = BERTH_TRY(store_.load<Stored>());
  for (const Stored& token : stored) by_hash_[token.hash] = token;
  return {};
}

void Tokens::forget_removed() {
  std::erase_if(by_hash_, [this](const auto& entry) {
    if (trust_.state_of_token(entry.second.id) != trust::Trust::TokenState::removed) return false;
    store_.write_lazily({store::Change::erase<Stored>(entry.second.id)});
    return true;
  });
}

// The secret is 256 random bits, so a plain hash is as good as a slow one.
Result<std::string> Tokens::create(TokenRequest& token) {
  if (token.is_confined() ? !is_project_name(token.project) : !token.project.empty()) {
    return invalid("a token names a project, in a-z, 0-9, - and _, exactly when its scope is project");
  }
  std::string secret = cat("berth_", new_id(), new_id(), new_id(), new_id());
  token.id = new_id();
  token.created_ms = now_ms();
  if (token.lifetime_ms < 0 || token.lifetime_ms > INT64_MAX / 2) return invalid("lifetime_ms is out of range");
  if (token.lifetime_ms > 0) token.expires_ms = token.created_ms + token.lifetime_ms;
  if (token.expires_ms != 0 && token.expires_ms <= token.created_ms)
    return invalid("the token would have expired already");
  const Stored stored{token, digest_of(secret)};
  const std::lock_guard lock(mutex_);
  forget_removed();
  for (const auto& [hash, other] : by_hash_) {
    if (!token.name.empty() && other.name == token.name)
      return fail(Status::conflict, "there is already a token ", quote(token.name));
  }
  BERTH_TRY(store_.commit({store::Change::put(token.id, stored)}));
  by_hash_[stored.hash] = stored;
  BERTH_TRY(trust_.merge({.valid_tokens = {token.id}}));
  return secret;
}

std::vector<Token> Tokens::list() {
  const std::lock_guard lock(mutex_);
  forget_removed();
  std::vector<Token> tokens;
  for (const auto& [hash, token] : by_hash_) tokens.emplace_back(static_cast<const Token&>(token));
  std::ranges::sort(tokens, {}, &Token::created_ms);
  return tokens;
}

Result<> Tokens::remove(const std::string& id_or_name) {
  const std::lock_guard lock(mutex_);
  forget_removed();
  const auto found = std::ranges::find_if(
      by_hash_, [&](const auto& it) { return it.second.id == id_or_name || it.second.name == id_or_name; });
  if (found == by_hash_.end()) return fail(Status::not_found, "there is no such token; see `berth token ls`");
  BERTH_TRY(trust_.merge({.removed_tokens = {found->second.id}}));
  store_.write_lazily({store::Change::erase<Stored>(found->second.id)});
  by_hash_.erase(found);
  end_lapsed_sessions();
  return {};
}

std::optional<Caller> Tokens::recognise(std::string_view secret) {
  const std::string hash = digest_of(secret);
  const std::lock_guard lock(mutex_);
  const auto found = by_hash_.find(hash);
  if (found == by_hash_.end() || !is_valid(found->second)) return std::nullopt;
  const Token& token = found->second;
  return Caller{token.role, token.project, token.id,
                cat("token ", token.name, token.name.empty() ? "" : " ", token.id)};
}

bool Tokens::is_valid(const Token& token) const {
  const bool has_expired = token.expires_ms != 0 && token.expires_ms <= now_ms();
  return !has_expired && trust_.state_of_token(token.id) == trust::Trust::TokenState::valid;
}

void Tokens::end_lapsed_sessions() {
  std::set<std::string_view> valid;
  for (const auto& [hash, token] : by_hash_) {
    if (is_valid(token)) valid.insert(token.id);
  }
  for (const Session& session : sessions_) {
    if (!valid.contains(session.token) && session.thread != std::this_thread::get_id())
      ::shutdown(session.socket, SHUT_RDWR);
  }
}

std::shared_ptr<void> Tokens::guard(const Caller& caller, int socket) {
  if (caller.token.empty()) return nullptr;
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(
      by_hash_, caller.token, [](const auto& it) -> auto& { return it.second.id; });
  if (found == by_hash_.end()) ::shutdown(socket, SHUT_RDWR);  // It has just been removed.
  if (found != by_hash_.end() && found->second.expires_ms != 0 && !expiry_.joinable()) {
    // It looks each second, rather than sleep until the next is due, since the clock may be set meanwhile.
    expiry_ = std::jthread([this](const std::stop_token& stop) {
      std::condition_variable_any never;
      for (std::unique_lock held(mutex_); !stop.stop_requested(); end_lapsed_sessions())
        never.wait_for(held, stop, std::chrono::seconds(1), [] { return false; });
    });
  }
  const auto session = sessions_.insert(sessions_.end(), {caller.token, socket, std::this_thread::get_id()});
  return {&*session, [this, session](void* /*same*/) {
            const std::lock_guard held(mutex_);
            sessions_.erase(session);
          }};
}

}  // namespace berth::engine
