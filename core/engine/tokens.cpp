#include "core/engine/tokens.hpp"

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
Result<std::string> Tokens::create(Token& token) {
  if (token.is_confined() ? !is_project_name(token.project) : !token.project.empty()) {
    return invalid("a token names a project, in a-z, 0-9, - and _, exactly when its scope is project");
  }
  std::string secret = cat("berth_", new_id(), new_id(), new_id(), new_id());
  token.id = new_id();
  token.created_ms = now_ms();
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
  return {};
}

std::optional<Caller> Tokens::recognise(std::string_view secret) {
  const std::string hash = digest_of(secret);
  const std::lock_guard lock(mutex_);
  if (by_hash_.contains(hash) && trust_.state_of_token(by_hash_.at(hash).id) != trust::Trust::TokenState::valid)
    return std::nullopt;
  return by_hash_.contains(hash) ? std::optional<Caller>(by_hash_.at(hash)) : std::nullopt;
}

}  // namespace berth::engine
